// The one table of settings and of verbs. Flags, keywords, C keys and run.json all come from it, so
// a new option needs its row here and the code that reads it, and nothing else.
#pragma once

#include <dnmf/objective/l1.hpp>
#include <dnmf/objective/l2.hpp>
#include <dnmf/objective/min_volume.hpp>
#include <dnmf/objective/simplex.hpp>
#include <dnmf/objective/smooth.hpp>
#include <dnmf/runtime/settings/settings.hpp>
#include <dnmf/select/options.hpp>

namespace dnmf {
namespace detail {

/// For a setting whose value is the weight of a penalty on one factor.
template <Term Penalty, Side On>
void add_weighted(const Settings& settings, std::string_view name, Terms& on_w, Terms& on_h) {
  (On == Side::w ? on_w : on_h).add(Penalty{settings.real(name)});
}

inline void add_simplex(const Settings& settings, std::string_view name, Terms& on_w, Terms& on_h) {
  if (settings.has(name)) (settings.text(name) == "w" ? on_w : on_h).add(Simplex{});
}

inline void add_volume(const Settings& settings, std::string_view name, Terms& on_w, Terms& on_h) {
  (settings.text("simplex") == "h" ? on_w : on_h).add(MinVolume{settings.real(name)});
}

/// The graph comes later, from bind_graphs, once it is known which lines the fit sees.
template <Side On>
void add_smooth(const Settings& settings, std::string_view name, Terms& on_w, Terms& on_h) {
  const char* const graph = On == Side::w ? "graph_w" : "graph_h";
  if (settings.has(name) && !settings.has(graph)) refuse(option(name), " needs ", option(graph));
  if (!settings.has(graph)) return;
  (On == Side::w ? on_w : on_h).add(Smooth{{{}, {}}, settings.has(name) ? settings.real(name) : 1});
}

}  // namespace detail

DNMF_INLINE const std::vector<Verb>& all_verbs() {
  static const std::vector<Verb> verbs{
      {"fit", "Factorise a matrix", {"input", "output"}},
      {"select", "Find the rank, and factorise at it", {"input", "ranks", "output"}},
      {"consensus", "Take the medians of many runs at one rank", {"input", "output"}},
      {"attribute",
       "Find which few components of a catalogue each sample has",
       {"input", "output"}},
      {"transform",
       "Find W for new rows, or H for new columns, with a model's other factor held fixed",
       {"model", "input", "output"}},
      {"bootstrap", "Give a model's factors 95% intervals", {"model", "input", "output"}},
      {"predict",
       "Write a model's estimate for each entry of a file",
       {"model", "input", "output"}},
      {"recommend",
       "Write the best columns for each row of a file, among those that it has nothing for",
       {"model", "input", "output"}},
      {"plan", "Predict a fit's layout, memory and time, or a search's", {}},
      {"info", "Say what a file holds", {"input"}},
      {"convert", "Write a matrix in another format", {"input", "output"}},
      {"generate", "Make a matrix from planted factors and noise", {"shape", "rank", "output"}},
      {.name = "online",
       .summary = "Learn from pieces as they arrive",
       .needs = {},
       .is_command = false},
  };
  return verbs;
}

DNMF_INLINE const std::vector<Setting>& all_settings() {
  using enum Setting::Type;
  using enum Setting::Topic;
  using Names = std::vector<std::string>;
  static const auto table = []() -> std::vector<Setting> {
    const auto plus = [](Names names, const Names& more) {
      names.insert(names.end(), more.begin(), more.end());
      return names;
    };
    const Names fit{"fit"}, select{"select"}, plan{"plan"}, convert{"convert"},
        generate{"generate"};
    const Names fits{"fit", "transform"};
    const Names ensembles{"select", "consensus"};
    const Names learns = plus(fit, ensembles);
    const Names solves = plus(fits, ensembles);
    const Names places = plus(solves, plan);
    const Names attribute{"attribute"}, bootstrap{"bootstrap"}, online{"online"};
    const Names assesses = plus(attribute, bootstrap);
    const Names gives_model = plus(solves, assesses);
    const Names computes = plus(places, assesses);
    const Names reads = plus(computes, {"info", "convert", "predict", "recommend"});
    const Names estimates{"predict", "recommend"};
    const Options one;
    const SelectOptions many;
    const auto shown = [](double number) { return detail::text(number); };

    // A row is a name, a type, a default, the verbs, a topic, the help, any choices, and any term.
    // clang-format off
    return {
      {"input", matrix, "", reads, input,
       "The matrix: .npy, .npz, .mtx, a table, HDF5, .h5ad, a 10x folder, netCDF or .mat; or several"},
      {"stack", text, "rows", reads, input,
       "How several files lie: rows, columns, or a grid such as 2x3 that is filled row by row"},
      {"variable", text, "", reads, input, "Which matrix, in a file of several"},
      {"transpose", flag, "", reads, input, "Swap rows and columns"},
      {"mask", matrix, "", reads, input,
       "A matrix of the same shape whose zeros mark unknown entries"},
      {"weights", matrix, "", computes, input,
       "A matrix of the same shape that multiplies each entry's loss; 0 marks an unknown one"},
      {"uncertainties", matrix, "", computes, input,
       "A matrix of the same shape with each entry's standard deviation, for weights of 1 / its square"},
      {"header", text, "auto", reads, input, "Whether a line of the table names its columns",
       {"auto", "yes", "no"}},
      {"label_columns", integer, "", reads, input, "How many columns of the table name its rows"},
      {"delimiter", text, "auto", reads, input, "What is between the table's cells",
       {"auto", "comma", "semicolon", "tab", "blank", "bar"}},
      {"decimal", text, "auto", reads, input, "The table's decimal mark",
       {"auto", "point", "comma"}},
      {"raw_shape", text, "", reads, input, "Read raw binary of this shape, such as 1000x50"},
      {"raw_type", text, "float32", reads, input, "The type of raw numbers, such as uint16 or >f8"},
      {"raw_order", text, "rows", reads, input, "What is contiguous in raw binary",
       {"rows", "columns"}},
      {"raw_offset", integer, "0", reads, input, "Bytes before the first raw number"},
      {"skip_lines", integer, "0", reads, input, "Lines at the top that are no part of the table"},
      {"triplets", flag, "", reads, input,
       "The table's first three columns are row ID, column ID and value"},
      {"feature_axis", integer, "", reads, input,
       "The array's axis, from 0, that gives the columns; the others give the rows"},
      {"row_labels", path, "", reads, input, "A file with a label for each row, one on a line"},
      {"column_labels", path, "", reads, input, "Likewise, for each column"},
      {"drop_rows", text, "", reads, input,
       "The file's rows that are not data: labels or feature types, with commas between"},
      {"drop_columns", text, "", reads, input, "Likewise, its columns"},
      {"keep_rows", text, "", reads, input,
       "The file's rows that are data whatever they look like: labels or feature types"},
      {"keep_columns", text, "", reads, input, "Likewise, its columns"},
      {"encoding", text, "", reads, input, "Of text and labels, such as UTF-16 or CP1252"},

      {"prepare", text, "", plus(learns, convert), preparation,
       "Steps, with rows as samples: clip, min-rows=N, max-rows=F, variable=N, total=T, log1p, tfidf, scale"},
      {"scale_columns", flag, "", plus(learns, convert), preparation,
       "Scale each column to unit variance, after any other steps"},
      {"groups", matrix, "", plus(solves, {"convert", "bootstrap"}), preparation,
       "Each row's group, to prepare within: a column of obs or of the table, a file of labels, or files"},
      {"match", text, "name", reads, preparation,
       "How the lines of two inputs that both have labels are paired", {"name", "position"}},

      {"rank", integer, "", plus(plus(fit, {"consensus", "plan"}), online), model,
       "The number of components; by default, that of a catalogue or a start"},
      {"loss", text, "frobenius", plus(places, online), model, "frobenius, kl, is, or a number (beta)"},
      {"loss", text, "kl", attribute, model, "kl, frobenius, is, or a number (beta)"},
      {"precision", text, "float32", plus(plus(places, attribute), online), model, "Of all arithmetic and of the results",
       {"float32", "float64"}},
      {"l1_w", real, "0", plus(places, online), model, "The loss gains this times sum(W)", {},
       detail::add_weighted<L1, Side::w>},
      {"l2_w", real, "0", plus(places, online), model, "The loss gains this times |W|^2 / 2", {},
       detail::add_weighted<L2, Side::w>},
      {"observed_only", flag, "", plus(plus(places, attribute), online), model,
       "Entries that a sparse matrix doesn't store are unknown, not zero"},
      {"robust", real, "0", fits, model,
       "A scaled residual beyond this counts linearly; 0 for never"},
      {"simplex", text, "", places, model,
       "Each row of W, or each column of H, sums to 1 throughout", {"w", "h"}, detail::add_simplex},

      {"min_volume", real, "0", plus(learns, plan), fitting,
       "Draws H's components together (W's with simplex h); 0.05 usually works", {},
       detail::add_volume},
      {"l1_h", real, "0", plus(places, online), fitting, "The loss gains this times sum(H)", {},
       detail::add_weighted<L1, Side::h>},
      {"l2_h", real, "0", plus(places, online), fitting, "The loss gains this times |H|^2 / 2", {},
       detail::add_weighted<L2, Side::h>},
      {"graph_w", matrix, "", solves, fitting,
       "A symmetric matrix with the weight of each edge between rows, to smooth W over"},
      {"smooth_w", real, "", solves, fitting,
       "The loss gains this times g_ij |w_i - w_j|^2 / 2 for each edge; 1 unless given", {},
       detail::add_smooth<Side::w>},
      {"graph_h", matrix, "", solves, fitting, "Likewise between columns, to smooth H over"},
      {"smooth_h", real, "", solves, fitting, "Likewise, for each of those edges", {},
       detail::add_smooth<Side::h>},
      {"new", text, "columns", online, fitting, "Which lines each piece adds", {"rows", "columns"}},
      {"forget", real, "1", online, fitting, "Each new line multiplies the weight of all before it by this"},
      {"start_modes", matrix, "", online, fitting, "The first W, or the first H for new rows"},
      {"penalty_per_line", flag, "", online, fitting,
       "Add the penalty on the modes for each line, and not once for all of them"},
      {"model", path, "", {"transform"}, fitting,
       "The folder of a fit, whose H, loss and penalties on W are used"},
      {"model", path, "", bootstrap, fitting, "The folder of a model that was fitted to the input"},
      {"model", path, "", estimates, fitting, "The folder of a model"},
      {"new", text, "rows", {"transform"}, fitting, "Which lines of the input are new",
       {"rows", "columns"}},
      {"missing", flag, "", plus(reads, online), fitting,
       "NaN and empty cells are unknown values, not errors"},
      {"solver", text, "auto", plus(places, bootstrap), fitting, "auto is the quickest to a good fit",
       {"auto", "mu", "hals", "bcd", "bpp", "newton"}},
      {"iterations", integer, shown(one.iterations), plus(places, bootstrap), fitting, "At most this many"},
      {"tolerance", real, shown(one.tolerance), plus(fits, {"plan", "bootstrap"}), fitting,
       "Stop when an iteration lowers the loss by less than this share; 0 for never"},
      {"stop", text, "loss", fit, fitting,
       "What the tolerance is of; scikit-learn stops hals and mu where its cd and mu stop",
       {"loss", "scikit-learn"}},
      {"seed", integer, "0", plus(plus(places, {"generate", "bootstrap"}), online), fitting, "Of all random numbers"},
      {"start", text, "random", fit, fitting, "Where the factors begin; spa for a minimum volume",
       {"random", "nndsvd", "nndsvda", "kmeans", "spa"}},
      {"start_w", matrix, "", fit, fitting, "The first W, m x k"},
      {"start_h", matrix, "", fit, fitting, "The first H, k x n"},
      {"fixed_w", matrix, "", learns, fitting,
       "Known columns of W, which stay; the rest are learnt"},
      {"fixed_h", matrix, "", learns, fitting,
       "Known rows of H, which stay; the rest are learnt"},
      {"fixed_w", matrix, "", attribute, fitting,
       "The catalogue, with a column for each component, where the samples are columns"},
      {"fixed_h", matrix, "", attribute, fitting,
       "The catalogue, with a row for each component, where the samples are rows"},
      {"allowed", matrix, "", attribute, fitting,
       "Shaped as the factor that is found; 0 forbids that component in that sample"},
      {"least_gain", real, "", attribute, fitting,
       "What a component must explain, in variances of the noise; 2 ln(candidates) unless given"},
      {"restarts", integer, "1", fit, fitting, "Keep the best of this many starts"},
      {"holdout", integer, "", fit, fitting,
       "Hide this fold (0 to 9) of the entries, and report the loss on it"},
      {"normalize", flag, "", learns, fitting,
       "Give H's rows length 1, and order the components by size"},
      {"normalize_sum", text, "", plus(learns, attribute), fitting,
       "Make each component sum to 1 in this factor; W H is unchanged", {"w", "h"}},

      {"ranks", text, "", plus(select, plan), search, "The ranks to try, such as 2:12"},
      {"runs", integer, shown(many.runs), plus(select, plan), search,
       "For each rank; one that is plainly unstable gets half, and a close one more"},
      {"runs", integer, "20", {"consensus"}, search, "How many fits the medians are taken over"},
      {"runs", integer, "100", bootstrap, search, "How many draws the intervals come from"},
      {"block", integer, "1", bootstrap, search,
       "Draw so many consecutive samples together, as a time series needs"},
      {"resample", text, "auto", bootstrap, search,
       "Which lines are the samples; auto is rows, unless the model says otherwise",
       {"auto", "rows", "columns"}},
      {"tolerance", real, shown(many.tolerance), ensembles, search,
       "Stop a run when an iteration lowers the loss by less than this share; 0 for never"},
      {"rule", text, "witnesses", select, search,
       "witnesses takes the highest stable rank that predicts well; published is the paper's",
       {"witnesses", "published"}},
      {"threshold", real, shown(many.threshold), ensembles, search,
       "The least stability of a stable component"},
      {"perturbation", text, "uniform", ensembles, search,
       "How each run's copy of the matrix differs",
       {"uniform", "poisson"}},
      {"noise", real, shown(many.noise), ensembles, search,
       "A uniform perturbation multiplies by 1 +- this"},
      {"coarse_to_fine", flag, "", select, search, "Try a few ranks, then close in on the best"},
      {"keep_ranks", flag, "", select, search, "Also write the model of each rank, in rank-K"},
      {"spread", text, "auto", ensembles, search, "What the processes and threads share out",
       {"auto", "runs", "matrix"}},
      {"sample", text, "auto", ensembles, search,
       "Whether the runs of a large matrix may fit a weighted sample of its long side", {"auto", "no"}},
      {"runs_at_once", integer, "0", ensembles, search,
       "That share each read of the matrix; by default, as suits the memory"},

      {"partition", text, "auto", computes, placement,
       "auto, row, column, or a grid of processes such as 2x3"},
      {"batching", text, "auto", computes, placement, "How each process cuts its block",
       {"auto", "colinear", "orthogonal", "tiled"}},
      {"batches", integer, "0", computes, placement, "At least this many on each process, to save memory; for batches of samples, see `groups`"},
      {"memory", size, "", plus(computes, estimates), placement, "A cap on each process's data, such as 512M or 4G"},
      {"memory", size, "", convert, placement,
       "The most that sorting may take, such as 4G; 256M unless given"},
      {"scratch", path, "", plus(computes, estimates), placement, "A folder for temporary files"},
      {"scratch", path, "", convert, placement,
       "A folder for temporary files; that of the output unless given"},
      {"device", text, "auto", plus(computes, online), placement, "Where to compute", {"auto", "cpu", "cuda"}},
      {"threads", integer, "0", plus(computes, online), placement, "For each process"},
      {"device_memory", size, "", computes, placement, "A cap on each process's GPU memory"},
      {"queue", integer, "0", computes, placement, "CUDA streams, each with a batch in flight"},
      {"tf32", flag, "", computes, placement, "On a GPU, multiply on tensor cores"},
      {"bf16", flag, "", computes, placement, "On a GPU, keep a dense A in 16 bits"},
      {"collectives", text, "auto", computes, placement, "What sums over GPUs",
       {"auto", "nccl", "mpi"}},

      {"output", path, "", gives_model, output, "The folder for the results"},
      {"output", path, "", plus(convert, generate), output,
       "Ends in .npy, .npz, .h5 or .h5ad, or in .mtx, .csv or .tsv and perhaps .gz"},
      {"output", path, "", estimates, output, "A file that ends in .csv"},
      {"format", text, "npy", gives_model, output,
       "How W and H are written; with npy, their labels go into files of their own", {"npy", "csv", "h5"}},
      {"precision", text, "auto", convert, output,
       "Of the output; auto is the narrowest type that is sure to lose nothing", {"auto", "float32", "float64"}},
      {"checkpoint_every", real, "0", fits, output,
       "Seconds between checkpoints in the output folder"},
      // A run that is quicker than this costs less to repeat than to save.
      {"checkpoint_every", real, "0.05", ensembles, output,
       "Save each run that took this many seconds; each finished rank is always saved"},
      {"resume", flag, "", solves, output, "Go on from the checkpoint there, if there is one"},
      {"trace", path, "", fits, output, "Write a Chrome/Perfetto trace to this file"},
      {"errors", flag, "", gives_model, output,
       "Write row_errors.csv and column_errors.csv, with each line's relative error, cosine and loss"},
      {"report", flag, "", plus(fit, assesses), output,
       "Write report.html, with the components and the convergence"},
      {"image_shape", text, "", plus(fit, ensembles), output,
       "Draw components in the report as images, such as 28x28"},
      {"image_order", text, "rows", learns, output, "What is contiguous in those images",
       {"rows", "columns"}},
      {"top", integer, "", learns, output,
       "Write top.csv, with this many features that set each component apart"},
      {"top", integer, "10", {"recommend"}, output, "How many columns each row gets"},
      {"json", flag, "", {"plan", "info"}, output, "Print the answer as JSON"},

      {"shape", text, "", plus(plan, generate), job,
       "Rows and columns, such as 10000x500, in place of an input"},
      {"density", real, "", plus(plan, generate), job,
       "The share of that shape's entries that are not zero, if it is sparse"},
      {"processes", integer, "0", plan, job, "Of the job; by default, as many as ask"},
      {"machine", path, "", plan, job,
       "A JSON file of another machine's rates, in place of measuring this one"},
      {"rank", integer, "", generate, job, "How many components are planted"},
      {"noise", real, "0.05", generate, job,
       "Each entry is scaled by up to this share, up or down"},
      {"features", text, "random", generate, job,
       "The columns of W: mostly near zero, or bell curves with different means",
       {"random", "gaussian"}},
      {"factors", path, "", generate, job, "A folder for the true factors, W.npy and H.npy"},
      {"precision", text, "float32", generate, job, "Of the values", {"float32", "float64"}},
    };
    // clang-format on
  }();
  return table;
}

}  // namespace dnmf
