#include "tools/build/free_settings.h"

#include "ir/named/ops.h"
#include "tools/base/diagnostics.h"

namespace meshc {
namespace {

/// What a model makes of its settings.
struct Recording {
  Recording(ModelSource& source, const Options& options)
      : loss(named::programOf(source.recorded(options, ModelFunction::evaluate))
                 .getLossDigestAttr()) {
    llvm::raw_string_ostream out(step);
    named::programOf(source.recorded(options, ModelFunction::step))
        ->print(out, mlir::OpPrintingFlags().assumeVerified());
  }

  mlir::Attribute loss;
  std::string step;
};

}  // namespace

void eraseFreeSettings(mlir::ModuleOp module, ModelSource& source, const Options& options) {
  std::optional<Recording> own;
  for (named::SettingOp op : llvm::make_early_inc_range(module.getOps<named::SettingOp>())) {
    auto keepsLoss = [&](llvm::StringRef value) {
      try {
        if (!own) own.emplace(source, options);
        const Recording other(source, options.with({"--set", say("{0}={1}", op.getName(), value)}));
        // A value that changes nothing at all does not show what the setting is for.
        return other.loss == own->loss && other.step != own->step;
      } catch (const Failure&) {
        return false;
      } catch (const std::invalid_argument&) {
        return false;
      }
    };
    const auto others = op.getOthers().getAsValueRange<mlir::StringAttr>();
    if (!others.empty() && llvm::all_of(others, keepsLoss)) op.erase();
  }
}

}  // namespace meshc
