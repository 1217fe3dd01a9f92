#include "tools/cli/commands.h"

#include <filesystem>
#include <iostream>

#include "tools/base/diagnostics.h"
#include "tools/build/build.h"
#include "tools/check/check.h"
#include "tools/cli/crash.h"
#include "tools/cli/import.h"
#include "tools/cli/manifest.h"
#include "tools/formats/formats.h"
#include "tools/plan/calibrate.h"
#include "tools/report/report.h"
#include "tools/toolchain/executable.h"
#include "tools/verify/verify.h"

namespace meshc {
namespace {

void printLayout(const Options& options, const Report& report,
                 const std::optional<TensorPlacement>& placement) {
  if (options.format == "json") {
    std::cout << formatJson(report, placement);
  } else {
    std::cerr << report;
    if (placement) std::cout << formatPlacement(*placement);
  }
}

bool runLayout(const Options& options) {
  std::optional<TensorPlacement> placement;
  const Report report = reportOf("", [&](Report& own) { placement = placeTensor(options, own); });
  printLayout(options, report, placement);
  return report.ok();
}

void printText(const Options& options, const std::vector<Report>& reports) {
  for (const Report& report : reports) {
    std::cerr << report;
    if (isManifest(options.model)) {
      std::cout << formatVerdict(report);
    } else if (report.ok() && report.costs && options.command == Options::Command::Check) {
      std::cout << formatCosts(report.name, *report.costs);
    }
  }
}

void printReports(const Options& options, const std::vector<Report>& reports) {
  if (options.format == "json") {
    std::cout << (isManifest(options.model) ? formatJson(reports) : formatJson(reports.front()));
  } else if (options.format == "sarif") {
    std::cout << formatSarif(reports);
  } else if (options.format == "junit") {
    std::cout << formatJunit(reports);
  } else if (options.format == "github") {
    std::cout << formatGithub(reports);
  } else {
    printText(options, reports);
  }
}

/// For a command that takes one model.
Report runOnModel(const Options& given, std::string& verdict) {
  ModelSources sources;
  return reportOf(given.model, [&](Report& report) {
    const Options options = withPlannedLayout(sources, given);
    switch (options.command) {
      case Options::Command::Build:
        buildModel(sources, options, report);
        break;
      case Options::Command::Verify:
        verdict = verifyModel(sources, options, report);
        break;
      case Options::Command::Report:
        reportModel(sources, options, report);
        break;
      case Options::Command::Import:
        verdict = importModel(options, report);
        break;
      case Options::Command::Calibrate:
        calibrate(options, report);
        break;
      default:
        checkModel(sources, options, report);
    }
  });
}

bool runPlan(const Options& options) {
  if (options.format != "text" && options.format != "json") {
    throw std::invalid_argument("plan takes --format text or json");
  }
  ModelSources sources;
  const Planning planning = planModel(sources, options);
  if (options.format == "text") std::cerr << planning.report;
  std::cout << (options.format == "text" ? formatPlans(planning) : formatJson(planning));
  return planning.report.ok();
}

bool runModels(const Options& options) {
  if (options.command != Options::Command::Check && isManifest(options.model)) {
    throw std::invalid_argument(options.arguments[0] +
                                " takes one model; only check takes a manifest");
  }
  if (!isManifest(options.model)) checkArch(options);
  if (options.command == Options::Command::Plan) return runPlan(options);
  std::string verdict;
  const std::vector<Report> reports = isManifest(options.model)
                                          ? checkManifest(options)
                                          : std::vector{runOnModel(options, verdict)};
  printReports(options, reports);
  if (options.format == "text") std::cout << verdict;
  return llvm::all_of(reports, std::mem_fn(&Report::ok));
}

/// Prints what the command would have, had `diagnostic` been its only finding.
int failWith(const Options& options, const Diagnostic& diagnostic) {
  const Report report{options.model, {diagnostic}};
  if (options.command == Options::Command::Layout) {
    printLayout(options, report, std::nullopt);
  } else if (options.command == Options::Command::Plan && options.format == "json") {
    std::cout << formatJson(Planning{.report = report});
  } else {
    printReports(options, {report});
  }
  return 1;
}

int reportCrash(const Options& options, const std::string& cause) {
  return failWith(options, {.code = "internal-error",
                            .message = "meshc crashed: " + cause,
                            .notes = {"the fault is not in the model; please report it, with the "
                                      "model and this command"}});
}

int runParsed(const Options& options) {
  bool ok = false;
  try {
    ok = options.command == Options::Command::Layout ? runLayout(options) : runModels(options);
  } catch (const std::invalid_argument&) {
    throw;
  } catch (const Failure& failure) {
    return failWith(options, failure.diagnostic);
  } catch (const std::filesystem::filesystem_error& error) {
    return failWith(options, {"file", error.what()});
  } catch (const std::bad_alloc&) {
    return reportCrash(options, "it ran out of memory");
  } catch (const std::exception& error) {
    return reportCrash(options, error.what());
  }
  if (!std::cout.flush()) throw std::runtime_error("cannot write to standard output");
  return ok ? 0 : 1;
}

}  // namespace

Report check(const Arguments& arguments) {
  Arguments command{"check"};
  llvm::append_range(command, arguments);
  std::string noVerdict;
  return runOnModel(parseOptions(command), noVerdict);
}

int runCommand(const Arguments& arguments) {
  try {
    const Options options = parseOptions(arguments);
    return runSupervised([&] { return runParsed(options); },
                         [&](const std::string& cause) { return reportCrash(options, cause); });
  } catch (const HelpRequest& help) {
    std::cout << help.what();
    return 0;
  } catch (const std::invalid_argument& error) {
    std::cerr << "meshc: error: " << error.what() << "\nRun with --help for the options.\n";
    return 2;
  } catch (const std::exception& error) {
    std::cerr << "meshc: error: " << error.what() << '\n';
    return 1;
  }
}

}  // namespace meshc
