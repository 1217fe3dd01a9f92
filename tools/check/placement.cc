#include "tools/check/placement.h"

#include "ir/layout/syntax.h"
#include "tools/check/explain.h"

namespace meshc {
namespace {

template <class Result>
Result parse(Result (*parser)(std::string_view), const std::string& text,
             const std::string& origin) {
  try {
    return parser(text);
  } catch (const SyntaxError& error) {
    throw Failure{{.code = "syntax",
                   .message = say("cannot read {0}: {1}", origin, error.what()),
                   .column = static_cast<int64_t>(error.offset) + 1,
                   .excerpt = text}};
  }
}

}  // namespace

Extents standardMesh(int64_t devices, int64_t modelParallelism) {
  Extents mesh{{kBatchAxis, devices / modelParallelism}, {kModelAxis, modelParallelism}};
  std::erase_if(mesh, [](const Extent& dim) { return dim.size == 1; });
  return mesh;
}

std::optional<Extents> requestedMesh(const Options& options) {
  if (options.mesh) return parse(parseMesh, *options.mesh, options.originOf("mesh"));
  if (!options.devices) return std::nullopt;
  if (*options.devices > kMaxDevices) {
    throw Failure{
        {"device-count", say("{0} is {1}, but the limit is 2^20 ({2}) devices in a mesh",
                             options.originOf("devices"), *options.devices, kMaxDevices)}};
  }
  if (*options.devices % options.modelParallelism != 0) {
    throw Failure{{"model-parallelism",
                   say("a model parallelism of {0} does not divide {1} devices",
                       options.modelParallelism, *options.devices),
                   {say("the values come from {0} and {1}", options.originOf("model-parallelism"),
                        options.originOf("devices"))}}};
  }
  return standardMesh(*options.devices, options.modelParallelism);
}

std::optional<Rules> requestedRules(const Options& options) {
  if (!options.layout) return std::nullopt;
  return parse(parseRules, *options.layout, options.originOf("layout"));
}

std::optional<TensorPlacement> placeTensor(const Options& options, Report& report) {
  const Layout layout{requestedMesh(options).value_or(Extents()),
                      requestedRules(options).value_or(Rules())};
  const Extents shape = parse(parseShape, options.shape, "--shape");
  const Origins origins{
      .mesh = options.devices ? "--devices" : "--mesh", .rules = "--layout", .sizes = "--shape"};
  for (const Misfit& misfit : layout.check(shape))
    report.diagnostics.push_back(explain(misfit, layout, origins));
  if (!report.ok()) return std::nullopt;

  TensorPlacement placement{layout.describePlacement(shape)};
  for (const Extent& dim : shape)
    placement.sliceShape.push_back(dim.size / layout.ways(layout.axesOf(dim.name)));
  if (layout.deviceCount() > TensorPlacement::kMaxDevicesListed) return placement;
  for (int64_t rank = 0; rank < layout.deviceCount(); ++rank) {
    std::vector<int64_t>& begin = placement.sliceBegins.emplace_back();
    for (const auto& [dim, size] : llvm::zip(shape, placement.sliceShape)) {
      begin.push_back(size * layout.indexOf(rank, layout.axesOf(dim.name)));
    }
  }
  return placement;
}

}  // namespace meshc
