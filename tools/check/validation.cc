#include "tools/check/validation.h"

#include "ir/layout/syntax.h"
#include "ir/named/examples.h"
#include "llvm/ADT/StringExtras.h"
#include "meshc/layers.h"
#include "tools/check/explain.h"
#include "tools/check/functions.h"
#include "tools/check/placement.h"
#include "tools/check/strategies.h"
#include "tools/load/settings.h"

using namespace meshc::named;

namespace meshc {
namespace {

std::vector<std::string> namesOf(const Extents& extents) {
  std::vector<std::string> names;
  for (const Extent& extent : extents) {
    if (isDimensionName(extent.name) && !llvm::is_contained(names, extent.name))
      names.push_back(extent.name);
  }
  return names;
}

class Validator {
 public:
  Validator(ModelSource& source, const Options& options, Validation& result)
      : source(source), options(options), v(result) {}

  void run() {
    std::optional<Extents> mesh;
    std::optional<Rules> rules;
    attempt([&] { mesh = requestedMesh(options); });
    attempt([&] { rules = requestedRules(options); });
    mlir::ModuleOp module;
    attempt([&] { module = source.main(options, Phase::Differentiate); });
    if (!v.ok()) return;

    v.module = module;
    function = mainFunctionOf(v.module);
    v.layout = layoutOf(function);
    if (mesh) v.layout.mesh = *mesh;
    v.layout.rules = rules ? *rules : modelRules();
    origins = {!mesh ? "the model"
               : options.devices
                   ? options.originOf("devices") + " and " + options.originOf("model-parallelism")
                   : options.originOf("mesh"),
               rules ? options.originOf("layout") : "the model", "the model"};
    collectDimensions();
    checkOverrides();

    const Padding padding = checkPadding();
    for (const LayoutFault& fault : findLayoutFaults(programOf(v.module), v.layout, padding)) {
      // The batch of `predict` is what --eval-batch makes it.
      const Dims examples = exampleDims(function);
      if (!options.predicts() || !options.evalBatch ||
          fault.misfit.kind != Misfit::Kind::Indivisible ||
          fault.misfit.dimensions[0] != toExtents(examples).back())
        report(fault);
    }
    if (options.evalBatch && !options.generates()) attempt([&] { checkEvaluationBatch(); });
    llvm::append_range(v.findings, findStrategyErrors(v, options, padding));
    for (const Finding& idle : findIdleStrategies(v, options))
      warn(function.getLoc(), idle.diagnostic).remedies = idle.remedies;
    for (WholeTableOp table : v.module.getOps<WholeTableOp>()) {
      warn(table.getLoc(),
           {"whole-table", say("{0} updates all of '{1}' in each step, because {2}",
                               options.optimizer, table.getName(), table.getValue())});
    }
    for (const Rule& rule : v.layout.rules) checkRule(rule);
    for (const auto& [axis, dim] : llvm::enumerate(v.layout.mesh))
      checkMeshDimension(dim, static_cast<int64_t>(axis));
  }

 private:
  void attempt(llvm::function_ref<void()> step) {
    try {
      step();
    } catch (const Failure& failure) {
      v.findings.push_back({failure.diagnostic});
    }
  }

  void checkOverrides() {
    std::vector<std::string> declared;
    for (DeclareOp op : v.module.getOps<DeclareOp>()) {
      if (!llvm::is_contained(declared, op.getName())) declared.push_back(op.getName().str());
    }
    for (const auto& [name, value] : readOverrides(options)) {
      if (llvm::is_contained(declared, name)) continue;
      add(function.getLoc(),
          {"unknown-name",
           say("{0} names '{1}', which the model does not declare", options.originOf("set"), name),
           {suggest(name, declared, "dimensions and settings")}});
    }
  }

  /// A position that the mesh lacks stays in the rule, which then matches nothing.
  Rules modelRules() {
    Rules rules;
    for (DefaultRuleOp op : v.module.getOps<DefaultRuleOp>()) {
      Rule rule{op.getName().str()};
      for (const llvm::StringRef axis : op.getAxes().getAsValueRange<mlir::StringAttr>())
        rule.axes.push_back(axis.str());
      if (const std::optional<uint64_t> position = op.getPosition()) {
        rule.axes = {*position < v.layout.mesh.size() ? v.layout.mesh[*position].name
                                                      : say("#{0}", *position)};
      }
      if (llvm::is_contained(rules, rule)) continue;
      rules.push_back(rule);
      ruleLines.emplace(printRules({rule}), op.getLoc());
    }
    return rules;
  }

  void collectDimensions() {
    llvm::SetVector<std::pair<mlir::StringAttr, int64_t>> seen;
    v.module.walk([&](mlir::Operation* op) {
      if (auto scan = llvm::dyn_cast<ScanOp>(op))
        seen.insert({scan.getDimAttr(), scan.getDimension().size});
      for (const mlir::Value result : op->getResults()) {
        for (const Dimension dim : dimsOf(result)) seen.insert({dim.name, dim.size});
      }
    });
    for (const auto& [name, size] : seen) v.dimensions.push_back({name.str(), size});
    for (DeclareOp op : v.module.getOps<DeclareOp>()) {
      if (op.getDimension())
        origins.dimensions[{op.getName().str(), std::stoll(op.getValue().str())}] = op.getOrigin();
    }
  }

  Padding checkPadding() {
    for (const llvm::StringRef given : options.pad) {
      const llvm::StringRef name = given.trim();
      if (v.matches({name.str()})) {
        v.padded.push_back(name.str());
      } else if (!name.empty()) {
        add(function.getLoc(),
            {"unknown-name",
             say("{0} names '{1}', which no tensor has", options.originOf("pad"), name),
             {suggest(name, namesOf(v.dimensions), "dimensions")}});
      }
    }
    Padding padding = planPadding(programOf(v.module), v.layout, v.padded);
    if (padding.isEmpty()) return padding;
    const mlir::OwningOpRef<mlir::ModuleOp> copy = v.module.clone();
    for (const FunctionOp each : programOf(*copy).getOps<FunctionOp>())
      excludePadding(each, padding);
    llvm::DenseSet<mlir::StringAttr> refused;
    for (const auto& [op, dim, reason] : std::exchange(padding.refusals, {})) {
      if (!refused.insert(dim.name).second) continue;
      Diagnostic diagnostic{"cannot-pad",
                            say("cannot pad {0} from {1} to {2} exactly: {3}", dim.name.getValue(),
                                dim.size, padding.paddedSize(dim), reason),
                            {"the padding would land among the true entries"}};
      if (padding.stacks.contains(dim.name)) {
        diagnostic.notes.emplace_back("a stack that its stages do not divide is padded");
      } else if (!llvm::is_contained(v.padded, dim.name.getValue())) {
        diagnostic.notes.push_back(say(
            "{0} grows because it is renamed to or from a padded dimension", dim.name.getValue()));
      }
      add(op->getLoc(), diagnostic).misfit =
          Misfit{Misfit::Kind::Indivisible, "", causesOfPadding(dim)};
    }
    return padding;
  }

  /// The dimensions that `dim` grows with, itself included, which would not divide unpadded.
  Extents causesOfPadding(Dimension dim) const {
    const Padding alone = planPadding(function, v.layout, {dim.name.str()});
    Extents causes;
    for (const Extent& other : v.dimensions) {
      const Dimension named{mlir::StringAttr::get(dim.name.getContext(), other.name), other.size};
      if (other.size == dim.size && alone.pads(named) &&
          other.size % v.layout.ways(v.layout.axesOf(other.name)) != 0) {
        causes.push_back(other);
      }
    }
    return causes;
  }

  /// The training step holds the ops of the metrics too, so only sizes can be at fault here.
  void checkEvaluationBatch() {
    const FunctionOp evaluation = recordedInference(v, options);
    const Padding padding = planPadding(evaluation, v.layout, v.padded);
    origins.sizes = options.originOf("eval-batch");
    const Dimension rows = exampleDims(evaluation).back();
    if (options.predicts()) origins.dimensions.erase({rows.name.str(), rows.size});
    for (const LayoutFault& fault : findLayoutFaults(evaluation, v.layout, padding)) {
      auto isSame = [&](const Finding& known) {
        return known.misfit && known.misfit->dimensions == fault.misfit.dimensions;
      };
      if (fault.misfit.kind != Misfit::Kind::Indivisible || llvm::any_of(v.findings, isSame))
        continue;
      report(fault);
      v.findings.back().ofEvaluation = true;
    }
  }

  void report(const LayoutFault& fault) {
    Diagnostic diagnostic = explain(fault.misfit, v.layout, origins);
    std::string subject = say("the dimensions {0} meet in {1}", describeShape(fault.shape),
                              fault.op->getName().stripDialect());
    if (auto scan = llvm::dyn_cast<ScanOp>(fault.op);
        scan && fault.misfit.kind == Misfit::Kind::SplitAxis) {
      subject =
          scan.getKind() == LoopKind::layers
              ? "a stack inside a scan cannot be a pipeline"
              : "each position of a scan waits for the one before, so devices would take turns";
    } else if (scan && fault.shape.size() == 1) {
      subject = "this stack has fewer layers than the pipeline has stages";
    } else if (!fault.amongFactors) {
      subject = say("the tensor is {0}, of {1}", describeTensor(fault.op->getResult(0)),
                    describeShape(fault.shape));
    }
    diagnostic.notes.insert(diagnostic.notes.begin(), subject);
    diagnostic = at(fault.op->getLoc(), diagnostic);
    if (fault.others != 0) {
      diagnostic.notes.push_back(say("{0} other {1} the same fault", fault.others,
                                     fault.others == 1 ? "tensor has" : "tensors have"));
    }
    v.findings.push_back({diagnostic, fault.misfit});
  }

  /// A model's own rules serve every mesh, so they may name mesh dimensions that `--devices` leaves
  /// out, and on one device any.
  bool mayBeAbsent(llvm::StringRef axis) const {
    return !options.layout &&
           (v.layout.deviceCount() == 1 || axis == kBatchAxis || axis == kModelAxis);
  }

  void checkRule(const Rule& rule) {
    // The standard layout serves every model too.
    const bool isStandard = !options.layout && printRules(v.layout.rules) == kStandardLayout;
    const std::vector<std::string> dimensions = namesOf(v.dimensions),
                                   axes = namesOf(v.layout.mesh);
    Diagnostic diagnostic{"unused-rule",
                          say("the rule {0} (from {1}) ", printRules({rule}), origins.rules)};
    diagnostic.message += v.matches(rule) ? "applies only in part" : "matches nothing";
    Rule meant{rule.dimension};
    if (!isStandard && !v.matches({rule.dimension})) {
      diagnostic.notes.push_back(say("no tensor has a dimension {0}; {1}", rule.dimension,
                                     suggest(rule.dimension, dimensions, "dimensions")));
      meant.dimension = closestName(rule.dimension, dimensions).value_or(rule.dimension);
    }
    for (const std::string& axis : rule.axes) {
      meant.axes.push_back(closestName(axis, axes).value_or(axis));
      if (llvm::is_contained(axes, axis) || mayBeAbsent(axis)) continue;
      diagnostic.notes.push_back(say("the mesh (from {0}) has no dimension {1}; {2}", origins.mesh,
                                     axis, suggest(axis, axes, "mesh dimensions")));
    }
    if (diagnostic.notes.empty()) {
      if (!v.matches(rule)) v.dormantRules.push_back(rule);
      return;
    }
    const auto line = ruleLines.find(printRules({rule}));
    Finding& finding = warn(line == ruleLines.end() ? function.getLoc() : line->second, diagnostic);
    finding.rule = rule;
    if (meant != rule && v.matches(meant)) finding.correction = meant;
  }

  void checkMeshDimension(const Extent& dim, int64_t axis) {
    auto splits = [&](const Rule& rule) {
      return v.matches(rule) && llvm::is_contained(v.layout.axesOf(rule), axis);
    };
    if (dim.size == 1 || llvm::any_of(v.layout.rules, splits)) return;
    warn(function.getLoc(),
         {"idle-mesh-dimension",
          say("the mesh dimension {0} (from {1}) splits nothing", dim.name, origins.mesh),
          {say("its {0} devices repeat each other's work; the layout (from {1}) is \"{2}\"",
               dim.size, origins.rules, printRules(v.layout.rules))}})
        .idle = dim.name;
  }

  Finding& add(mlir::Location location, const Diagnostic& diagnostic) {
    return v.findings.emplace_back(Finding{at(location, diagnostic)});
  }

  Finding& warn(mlir::Location location, Diagnostic diagnostic) {
    if (options.strict) {
      diagnostic.notes.push_back(options.originOf("strict") + " makes this warning an error");
    } else {
      diagnostic.severity = Diagnostic::Severity::warning;
    }
    return add(location, diagnostic);
  }

  ModelSource& source;
  const Options& options;
  Validation& v;
  FunctionOp function;
  Origins origins;
  std::map<std::string, mlir::Location> ruleLines;
};

}  // namespace

bool Validation::hasDimension(llvm::StringRef name) const {
  return std::ranges::count(dimensions, name.str(), &Extent::name) != 0;
}

/// A rule without axes asks about its dimension alone.
bool Validation::matches(const Rule& rule) const {
  const bool named =
      hasDimension(rule.dimension) || llvm::any_of(layout.follows, [&](const auto& entry) {
        return entry.second == rule.dimension && hasDimension(entry.first);
      });
  return named && (rule.axes.empty() || !layout.axesOf(rule).empty());
}

void Validation::applyTo(mlir::ModuleOp copy) const {
  ProgramOp program = programOf(copy);
  program.place(layout);
  if (padded.empty()) return;
  program.setPaddedAttr(
      mlir::Builder(copy).getStrArrayAttr(llvm::to_vector_of<llvm::StringRef>(padded)));
}

mlir::OwningOpRef<mlir::ModuleOp> Validation::laidOut() const {
  mlir::OwningOpRef<mlir::ModuleOp> copy = mlir::ModuleOp(module).clone();
  applyTo(*copy);
  return copy;
}

Validation validate(ModelSource& source, const Options& options) {
  Validation result{&source};
  Validator(source, options, result).run();
  return result;
}

}  // namespace meshc
