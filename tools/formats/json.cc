// meshc's own JSON, and SARIF 2.1.0.

#include <nlohmann/json.hpp>
#include <set>

#include "llvm/ADT/StringExtras.h"
#include "tools/formats/formats.h"

namespace meshc {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json) {
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + '\n';
}

Json toJson(const std::vector<Diagnostic>& diagnostics) {
  Json list = Json::array();
  for (const Diagnostic& d : diagnostics) {
    Json fixes = Json::array();
    for (const Fix& fix : d.fixes)
      fixes.push_back({{"description", fix.description}, {"args", fix.args}});
    list.push_back({{"severity", severityName(d)},
                    {"code", d.code},
                    {"message", d.message},
                    {"file", d.file},
                    {"line", d.line},
                    {"column", d.column},
                    {"excerpt", d.excerpt},
                    {"notes", d.notes},
                    {"fixes", fixes}});
  }
  return list;
}

Json toJson(const Costs::Estimate& estimate) {
  return {{"hardware", estimate.hardware},
          {"step_seconds", estimate.step_seconds},
          {"mfu", estimate.mfu},
          {"compute_seconds", estimate.compute_seconds},
          {"communication_seconds", estimate.communication_seconds},
          {"bubble_seconds", estimate.bubble_seconds}};
}

Json toJson(const Report& report) {
  Json json{{"ok", report.ok()}, {"diagnostics", toJson(report.diagnostics)}};
  if (!report.costs) return json;
  const Costs& costs = *report.costs;
  json["mesh"] = Json::object();
  for (const auto& [name, size] : costs.mesh) json["mesh"][name] = size;
  json["layout"] = costs.layout;
  json["parameters"] = costs.parameters;
  const Costs::Memory& memory = costs.memory;
  json["memory"] = {{"parameters", memory.parameters}, {"gradients", memory.gradients},
                    {"optimizer", memory.optimizer},   {"activations", memory.activations},
                    {"workspace", memory.workspace},   {"peak", memory.peak}};
  if (memory.cache != 0) json["memory"]["cache"] = memory.cache;
  json["overlap_budget"] = costs.overlap_budget;
  json["collectives"] = Json::array();
  for (const auto& [kind, axes, elements, bytes, count] : costs.collectives) {
    json["collectives"].push_back({{"kind", kind},
                                   {"axes", axes},
                                   {"elements", elements},
                                   {"bytes", bytes},
                                   {"count", count}});
  }
  if (costs.estimate) json["estimate"] = toJson(*costs.estimate);
  return json;
}

std::string uriOf(const std::string& path) {
  std::string uri = path.starts_with('/') ? "file://" : "";
  for (const char c : path) {
    const bool isPlain = llvm::isAlnum(c) || llvm::StringRef("/-._~").contains(c);
    uri += isPlain ? std::string(1, c) : "%" + llvm::toHex(llvm::StringRef(&c, 1));
  }
  return uri;
}

/// SARIF reads single braces as placeholders, and "[text](target)" as a link.
std::string sarifText(const std::string& text) {
  std::string result;
  for (const char c : text) {
    if (c == '(' && result.ends_with(']')) result += ' ';
    result.append(c == '{' || c == '}' ? 2 : 1, c);
  }
  return result;
}

}  // namespace

std::string formatJson(const Report& report) { return dump(toJson(report)); }

std::string formatJson(const std::vector<Report>& reports) {
  Report all;
  Json checks = Json::array();
  for (const Report& report : reports) {
    llvm::append_range(all.diagnostics, report.diagnostics);
    checks.push_back({{"name", report.name}});
    checks.back().update(toJson(report));
  }
  Json json = toJson(all);
  json["checks"] = checks;
  return dump(json);
}

std::string formatJson(const Report& report, const std::optional<TensorPlacement>& placement) {
  Json json = toJson(report);
  if (placement) {
    json["tensor_layout"] = placement->description;
    json["slice_shape"] = placement->sliceShape;
    if (!placement->sliceBegins.empty()) json["slice_begin"] = placement->sliceBegins;
  }
  return dump(json);
}

std::string formatJson(const Planning& planning) {
  Json json = toJson(planning.report);
  json["candidates"] = planning.tried;
  json["complete"] = planning.isComplete;
  json["plans"] = Json::array();
  for (const auto& [args, costs, reasons] : planning.plans) {
    Json plan{{"args", args}, {"peak", costs.memory.peak}, {"reasons", reasons}};
    plan.update(toJson(*costs.estimate));
    json["plans"].push_back(plan);
  }
  return dump(json);
}

std::string formatSarif(const std::vector<Report>& reports) {
  Json results = Json::array(), rules = Json::array();
  std::set<std::string> codes;
  for (const Report& report : reports) {
    for (const Diagnostic& d : report.diagnostics) {
      if (codes.insert(d.code).second) rules.push_back({{"id", d.code}});
      results.push_back({{"ruleId", d.code},
                         {"level", severityName(d)},
                         {"message", {{"text", sarifText(fullMessage(d))}}}});
      if (d.file.empty()) continue;
      Json& place = results.back()["locations"][0]["physicalLocation"];
      place["artifactLocation"]["uri"] = uriOf(d.file);
      if (d.line > 0)
        place["region"] = {{"startLine", d.line}, {"startColumn", std::max<int64_t>(d.column, 1)}};
    }
  }
  Json sarif{{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"}, {"version", "2.1.0"}};
  sarif["runs"][0] = {{"tool", {{"driver", {{"name", "meshc"}, {"rules", rules}}}}},
                      {"results", results}};
  return dump(sarif);
}

}  // namespace meshc
