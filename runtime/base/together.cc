#include "runtime/base/together.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstddef>
#include <exception>
#include <nlohmann/json.hpp>

#include "runtime/base/checksums.h"

namespace meshc::runtime {
namespace {

constexpr char kDone = '+';
constexpr char kFailed = '-';
constexpr char kSystemFailed = '!';

std::string facts_of(World& world, int process, const std::string& own) {
  return world.exchange("comparing settings", world.process() == process ? own : "")[process];
}

}  // namespace

std::vector<std::string> from_each(World& world, std::string_view purpose,
                                   const std::function<std::string()>& work) {
  if (world.processes() == 1) return {work()};
  std::string report;
  try {
    report = kDone + work();
  } catch (const Error& error) {
    report = kFailed + std::string(error.what());
  } catch (const std::exception& error) {
    report = kSystemFailed + std::string(error.what());
  }
  std::vector<std::string> reports = world.exchange(purpose, report);
  for (size_t rank = 0; rank < reports.size(); ++rank) {
    const char outcome = reports[rank][0];
    reports[rank].erase(0, 1);
    if (outcome == kDone) continue;
    const std::string message = fmt::format("rank {}: {}", rank, reports[rank]);
    if (outcome == kSystemFailed) throw CommonSystemError(message);
    throw CommonError(message);
  }
  return reports;
}

std::string from_first(World& world, std::string_view purpose,
                       const std::function<std::string()>& work) {
  return from_each(world, purpose, [&] { return world.process() == 0 ? work() : ""; })[0];
}

uint64_t sum_of_each(World& world, std::string_view purpose,
                     const std::function<uint64_t()>& work) {
  uint64_t sum = 0;
  for (const std::string& term : from_each(world, purpose, [&] { return to_hex(work()); })) {
    sum += std::stoull(term, nullptr, 16);
  }
  return sum;
}

std::vector<std::string> differences(const Facts& a, std::string_view in_a, const Facts& b,
                                     std::string_view in_b) {
  Facts both = a;
  both.insert(b.begin(), b.end());
  std::vector<std::string> found;
  for (const auto& fact : both) {
    const std::string& name = fact.first;
    const auto value = [&](const Facts& in) { return in.contains(name) ? in.at(name) : "absent"; };
    if (value(a) == value(b)) continue;
    found.push_back(fmt::format("{} is {} {} and {} {}", name, value(a), in_a, value(b), in_b));
  }
  return found;
}

void confirm_agreement(World& world, const Facts& facts) {
  using Json = nlohmann::json;
  const std::string own = Json(facts).dump(-1, ' ', false, Json::error_handler_t::replace);
  // Everyone receives what everyone sends, so the facts themselves travel only if they differ.
  const std::vector<std::string> sums = world.exchange("comparing settings", to_hex(checksum(own)));
  const auto odd = std::ranges::find_if(sums, [&](const auto& sum) { return sum != sums[0]; });
  if (odd == sums.end()) return;
  const auto rank = static_cast<int>(odd - sums.begin());
  const auto theirs = Json::parse(facts_of(world, rank, own)).get<Facts>();
  const auto first = Json::parse(facts_of(world, 0, own)).get<Facts>();
  throw CommonError(fmt::format(
      "the ranks disagree: {}; start all with the same executable, data and flags",
      fmt::join(differences(theirs, fmt::format("on rank {}", rank), first, "on rank 0"), "; ")));
}

}  // namespace meshc::runtime
