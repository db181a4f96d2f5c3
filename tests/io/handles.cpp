// HDF5 and netCDF inside an application: files that change, locks, threads, shards and times.
#include "hdf5_maker.hpp"

#include <dnmf/io/arrays/calendar.hpp>

#include <netcdf.h>
#include <sys/file.h>

#include <atomic>
#include <thread>

namespace {

using namespace test;
using Catch::Contains;
using dnmf::detail::File;
using dnmf::detail::text;

/// A variable of two columns, with a row for each time. All its values are `value`.
void put_series(const Path& path, int format, const Numbers& times, double value,
                const std::string& units = "") {
  int file = 0;
  std::array<int, 2> sides{};
  int time = 0;
  int data = 0;
  nc_create(path.c_str(), format, &file);
  nc_def_dim(file, "time", times.size(), sides.data());
  nc_def_dim(file, "band", 2, &sides[1]);
  nc_def_var(file, "time", NC_DOUBLE, 1, sides.data(), &time);
  nc_def_var(file, "a", NC_FLOAT, 2, sides.data(), &data);
  nc_put_att_text(file, time, "units", units.size(), units.c_str());
  nc_enddef(file);
  nc_put_var_double(file, time, times.data());
  nc_put_var_double(file, data, Numbers(2 * times.size(), value).data());
  REQUIRE(nc_close(file) == NC_NOERR);
}

bool can_lock(const File& file) { return ::flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0; }

std::string date(const std::string& units, double value, const std::string& calendar = "") {
  const auto times = dnmf::detail::TimeUnits::of(units, calendar);
  return times ? times->label(value, 0x1p-52 * std::abs(value)).value_or("") : "";
}

}  // namespace

TEST_CASE("a file that is written anew is read anew, while an earlier reader lives") {
  const Folder folder;
  const Path path = folder / GENERATE("a.nc", "a.h5");
  const auto put_rows = [&](Index count, double value) {
    const Path made = folder / "made";
    if (path.extension() == ".nc") {
      put_series(made, NC_NETCDF4, Numbers(count, 1), value);
    } else {
      Hdf5Maker{made}.numbers("a", Numbers(2 * count, value), {hsize_t(count), 2});
    }
    put(path, content_of(made));  // in place, so that the inode stays
  };
  put_rows(2, 5);
  const auto earlier = open(path);
  put_rows(3000, 7);
  CHECK(rows_of(path) == Rows(3000, {7, 7}));
  if (path.extension() == ".h5") return;
  CHECK_THAT(refusal([&] { earlier->labels(Axis::rows, {0, 1}); }), Contains("changed"));
  CHECK_THAT(refusal([&] { earlier->scan_tiles({{0, 1}, {0, 1}}, [](auto, auto) {}); }),
             Contains("changed"));
}

TEST_CASE("a reader of netCDF takes no lock, needs none, and leaves nothing open") {
  const Folder folder;
  const Path path = folder / "a.nc";
  put_series(path, NC_NETCDF4, {0}, 5);
  {
    const auto reader = open(path);
    CHECK(rows_of(path) == Rows{{5, 5}});
    const File writer = File::open(path);
    REQUIRE(can_lock(writer));
  }
  const File writer = File::open(path);
  REQUIRE(can_lock(writer));
  const auto descriptors = dnmf::detail::entries_of("/proc/self/fd").size();
  CHECK(rows_of(path) == Rows{{5, 5}});
  CHECK(dnmf::detail::entries_of("/proc/self/fd").size() == descriptors);
}

TEST_CASE("threads may read netCDF files at once") {
  const Folder folder;
  const int format = GENERATE(0, NC_NETCDF4);
  for (int n = 0; n < 4; ++n) put_series(folder / text(n, ".nc"), format, {0, 1}, n);
  std::atomic<int> right = 0;
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int n = 0; n < 4; ++n) {
      threads.emplace_back([&, n] {
        for (int turn = 0; turn < 100; ++turn) {
          right += rows_of(folder / text(n, ".nc")) == Rows(2, Numbers(2, n)) ? 1 : 0;
        }
      });
    }
  }
  CHECK(right == 400);
}

TEST_CASE("a virtual dataset whose source is lost, locked or too small is refused") {
  const Folder folder;
  const Path path = folder / "all.h5";
  const Hdf5Id creation = H5Pcreate(H5P_DATASET_CREATE);
  const Hdf5Id part = H5Screate_simple(2, Sides{1, 4}.data(), nullptr);
  for (hsize_t row = 0; row < 2; ++row) {
    const std::string name = text(row, ".h5");
    Hdf5Maker{folder / name}.numbers("part", sample()[row], {1, 4});
    const Hdf5Id whole = H5Screate_simple(2, Sides{2, 4}.data(), nullptr);
    H5Sselect_hyperslab(whole, H5S_SELECT_SET, Sides{row, 0}.data(), nullptr, Sides{1, 4}.data(),
                        nullptr);
    H5Pset_virtual(creation, whole, name.c_str(), "part", part);
  }
  Hdf5Maker{path}.numbers("all", {}, {2, 4}, H5T_IEEE_F32LE, creation);
  CHECK(rows_of(path) == sample());
  {
    const File writer = File::open(folder / "1.h5");
    REQUIRE(can_lock(writer));
    CHECK_THAT(refusal(path), Contains("1.h5 is in use"));
  }
  Hdf5Maker{folder / "1.h5"}.numbers("part", {1, 2}, {1, 2});
  CHECK_THAT(refusal(path), Contains("1.h5") && Contains("smaller"));
  Hdf5Maker{folder / "1.h5"}.numbers("other", {1, 2}, {1, 2});
  CHECK_THAT(refusal(path), Contains("1.h5 has no part"));
  remove(folder / "1.h5");
  CHECK_THAT(refusal(path), Contains("1.h5 is missing"));
}

TEST_CASE("netCDF's times are labelled by their dates, whatever the units") {
  const Folder folder;
  put_series(folder / "a.nc", 0, {10, 10.25}, 1, "days since 2020-01-01");
  put_series(folder / "b.nc", 0, {1, 7}, 1, "hours since 2020-1-11T00:00:00+01:00");
  for (const char* name : {"a.nc", "b.nc"}) {
    CHECK(labels_of(folder / name, Axis::rows) == Labels{"2020-01-11", "2020-01-11 06:00:00"});
  }
  put_series(folder / "c.nc", 0, {3}, 1, "tides since the flood");
  CHECK(labels_of(folder / "c.nc", Axis::rows) == Labels{"3 tides since the flood"});
}

TEST_CASE("each calendar counts its own days") {
  CHECK(date("days since 2000-01-01", 59) == "2000-02-29");
  CHECK(date("days since 1900-01-01", 59, "proleptic_gregorian") == "1900-03-01");
  CHECK(date("days since 1900-01-01", 59, "julian") == "1900-02-29");
  CHECK(date("days since 2000-01-01", 59 + 365, "noleap") == "2001-03-01");
  CHECK(date("days since 2001-01-01", 59, "all_leap") == "2001-02-29");
  CHECK(date("days since 2000-01-01", 59 - 360, "360_day") == "1999-02-30");
  CHECK(date("days since 1582-10-04", 1) == "1582-10-15");
  CHECK(date("hours since 1-1-1 00:00:0.0", 17067072) == "1948-01-01");
  CHECK(date("months since 1960-01-01", 13) == "1961-02-01");
  CHECK(date("seconds since 1970-01-01 00:00:00 UTC", 1e9 + 0.25) == "2001-09-09 01:46:40.250000");
  CHECK(date("days since 1850-01-01", 60000 + 1.0 / 24) == "2014-04-11 01:00:00");
  CHECK(date("days since 2000-01-01", 1e300).empty());
}
