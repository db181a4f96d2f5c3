// What the manual shows of dnmf::runtime.
#include <dnmf/runtime.hpp>

#include "api/pin.hpp"

namespace api {

using namespace dnmf;

extern const AnyCommunicator group;
extern const DenseView<float> dense;
extern const SparseView<double> sparse;
extern const CompressedView<float, int, long> foreign;
extern const LabelledMatrix matrix;
extern const Setting row;
extern const Verb verb;
extern Settings settings;
extern const Context context;
extern const Dataset data;
extern const Model model;
extern Session session;

static_assert(std::string_view{DNMF_VERSION}.find('.') != std::string::npos);
DNMF_PIN(Error::Kind::interrupted, Error::Kind);
DNMF_PIN((CompressedView{foreign.rows, foreign.cols, foreign.offsets, foreign.indices,
                         foreign.values, Axis::cols, 1}),
         CompressedView<float, int, long>);
DNMF_PIN(wrap<ColumnPartition>(group, foreign), AnyMatrix<float>);

DNMF_PIN(labels_from({"a", "b"}), LabelSource);
static_assert(std::convertible_to<DenseView<float>, LabelledMatrix>);
static_assert(std::convertible_to<SparseView<double>, LabelledMatrix>);
DNMF_PIN((LabelledMatrix{wrap(group, dense), labels_from({}), {}}), LabelledMatrix);
DNMF_PIN(LabelledMatrix{foreign}, LabelledMatrix);

DNMF_PIN(all_settings(), std::vector<Setting>);
DNMF_PIN(all_verbs(), std::vector<Verb>);
DNMF_PIN(row.name + row.default_value + row.help + verb.name + verb.summary, std::string);

DNMF_PIN((Settings{{"a", 1}, {"b", 0.5}, {"c", true}, {"d", "text"}, {"e", dense}, {"f", matrix}}),
         Settings);
DNMF_PIN(settings.set("a", 1), Settings);
DNMF_PIN(respell("a", {}), std::string);

DNMF_PIN((Context{.comm = group,
                  .message = std::function<void(const Message&)>{},
                  .progress = std::function<bool(const RunStatus&)>{},
                  .interrupted = std::function<bool()>{},
                  .quiet = true,
                  .command = {"dnmf"},
                  .cuda_module = "a.so"}),
         Context);
DNMF_PIN(Message{}.text, std::string);

DNMF_PIN((Dataset{context, "a.npy"}), Dataset);
DNMF_PIN((Dataset{context, matrix, settings}), Dataset);
DNMF_PIN(data.forget_entries(), void);

DNMF_PIN(fit(data, settings), Model);
DNMF_PIN(select(data, settings), Model);
DNMF_PIN(consensus(data, settings), Model);
DNMF_PIN(plan(data, settings), Answer);
DNMF_PIN(plan(context, settings).json + info(data).text, std::string);
DNMF_PIN((convert(data, settings), generate(context, settings)), void);
DNMF_PIN(run("fit", context, settings), void);

DNMF_PIN(Model::load(context, "a").transform(data), Model);
DNMF_PIN(Model::from_factors(context, std::nullopt, matrix), Model);
DNMF_PIN(Model::from_factors(context, matrix, matrix, settings, model.record()), Model);
DNMF_PIN(model.transform(data, model.settings()), Model);
DNMF_PIN(Model::load(context, "a", settings), Model);
DNMF_PIN(Model::from_parts(context, {.h = matrix, .record = model.record()}), Model);
DNMF_PIN(model.top(Axis::cols, 3)[0][0].label + model.component_names()[0], std::string);
DNMF_PIN(model.kept_columns()[0] + model.input_columns(), Index);
DNMF_PIN(lasting_labels(model.input_labels()), LabelSource);
DNMF_PIN(model.has_spread(), bool);
DNMF_PIN(stream_own_rows<float>(group, {}, {}), AnyMatrix<float>);
DNMF_PIN(wrap_on_gpu(context, group, DenseView<const float, Device>{}), LabelledMatrix);
DNMF_PIN(model.rank(), Index);
DNMF_PIN(model.shape(), Shape);
DNMF_PIN(model.w<float>(), DenseMatrix<float>);
DNMF_PIN(model.h<double>(), DenseMatrix<double>);
DNMF_PIN(model.spread<float>(Axis::rows), DenseMatrix<float>);
DNMF_PIN(model.kept_ranks(), std::vector<Model>);
DNMF_PIN(model.labels(Axis::rows), LabelSource);
DNMF_PIN(model.number("loss"), double);
DNMF_PIN(model.stopped(), bool);
DNMF_PIN((model.save("a"), model.save("a", settings)), void);
DNMF_PIN(model.report() + model.report(settings), std::string);

DNMF_PIN((Session{data, settings}), Session);
DNMF_PIN(session.step() && session.step(5), bool);
DNMF_PIN((session.solve(), session.refit(), session.copy_w(dense), session.copy_h(dense)), void);
DNMF_PIN(session.progress(), Progress);
DNMF_PIN(session.model(), Model);

}  // namespace api
