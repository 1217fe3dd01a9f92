#include "tools/import/print/declarations.h"

#include <fmt/format.h>

#include <algorithm>

#include "tools/import/aten/array.h"

namespace meshc::importer {

std::string Declarations::declare(const char* type, const std::string& name,
                                  const std::string& rest) {
  std::string& variable = variables_[rest];
  if (variable.empty()) {
    variable = identifiers_.add(name);
    statements_.push_back({fmt::format("const {} {}{};", type, variable, rest)});
  }
  return variable;
}

std::string Declarations::fixed_dim(const std::string& name, const std::string& size,
                                    const std::string& suffix) {
  return declare("Dim", name + suffix, braced({quoted(name), size}));
}

/// `--set` goes by name, so only one size of each name can follow it.
std::string Declarations::settable_dim(const std::string& name, int64_t size) {
  if (settable_.try_emplace(name, size).first->second != size)
    return fixed_dim(name, std::to_string(size));
  return declare("Dim", name, fmt::format(" = m.dim({}, {})", quoted(name), size));
}

std::string Declarations::dim(const std::string& name, Extent extent) {
  if (const auto known = dims_.find({name, extent}); known != dims_.end()) return known->second;
  const std::string* first = names_.of(extent);
  const int64_t exported =
      graph_.extents.size(extent) == kMarkedBatch ? 1 : graph_.extents.size(extent);
  const Origin* pin = rules_.pin(extent);
  const auto role = roles_.find(extent);
  // A part of `length` has that name too, but `--set length` does not mean it.
  const bool borrows_name =
      role == roles_.end() &&
      std::ranges::any_of(roles_, [&](const auto& each) { return each.second == name; });
  std::string variable;
  if (first != nullptr && *first != name) {
    variable = fixed_dim(name, size(extent));
  } else if (rules_.is_of_input(extent)) {
    variable = settable_dim(name, exported);
    if (pin != nullptr) {
      const std::string place = pin->file.empty() ? "" : " at " + pin->describe();
      require(
          fmt::format("{}.size == {}", variable, exported),
          fmt::format("{} must stay {}, since a constant{} may come from it; export the model with "
                      "the size that you need{}",
                      name, exported, place, exported == 1 ? ", or with 2 or more examples" : ""));
    }
  } else if (rules_.is_of_weights(extent) && pin == nullptr && !borrows_name &&
             graph_.extents.factors(extent).size() == 1) {
    variable = settable_dim(name, exported);
  } else {
    const bool is_variant =
        borrows_name ||
        (role != roles_.end() && rules_.formula(extent) != nullptr && settable_.contains(name));
    variable =
        fixed_dim(name, size_from_others(extent), is_variant ? fmt::format("_{}", exported) : "");
  }
  return dims_[{name, extent}] = variable;
}

std::string Declarations::size(Extent extent) {
  extent = graph_.extents.find(extent);
  const std::string* name = names_.of(extent);
  return name == nullptr ? size_from_others(extent) : dim(*name, extent) + ".size";
}

std::string Declarations::size_from_others(Extent extent) {
  constexpr int kLongestChain = 512;
  const std::vector<Extent> factors = graph_.extents.factors(extent);
  const Formula* formula = rules_.pin(extent) == nullptr ? rules_.formula(extent) : nullptr;
  if (factors.size() == 1 && formula == nullptr) return std::to_string(graph_.extents.size(extent));
  expect_fit(++depth_ < kLongestChain, "a size follows from too long a chain of others");
  std::map<std::string, int64_t> counts;
  std::vector<std::string> terms;
  for (const Extent term : formula == nullptr ? factors : formula->terms) {
    const std::string own = size(term);
    if (formula == nullptr || counts[own]++ == 0) terms.push_back(own);
  }
  --depth_;
  if (formula == nullptr) return fmt::to_string(fmt::join(terms, " * "));
  for (std::string& term : terms) {
    if (const int64_t times = counts[term] * formula->scale; times != 1)
      term = fmt::format("{} * {}", times, term);
  }
  std::string sum = fmt::to_string(fmt::join(terms, " + "));
  if (formula->offset != 0)
    sum += fmt::format(" {} {}", formula->offset < 0 ? '-' : '+', std::abs(formula->offset));
  if (formula->divisor != 1)
    sum = fmt::format("{}{}{} / {}", formula->offset != 0 ? "(" : "", sum,
                      formula->offset != 0 ? ")" : "", formula->divisor);
  return names_.of(extent) == nullptr ? "(" + sum + ")" : sum;
}

std::string Declarations::layers(const Node& stack) {
  const auto count = static_cast<int64_t>(stack.numbers[0]);
  const bool is_usual = settable_.try_emplace("layers", count).first->second == count;
  const std::string name = is_usual ? "layers" : as_word(stack.name + "count");
  return stack.numbers[1] != 0 ? fixed_dim(name, std::to_string(count)) : settable_dim(name, count);
}

std::string Declarations::dropout_rate(double rate) {
  has_dropout_ = true;
  return declare("double", "rate", fmt::format(" = m.setting(\"dropout\", {})", number(rate)));
}

std::string Declarations::initializer() {
  if (variables_.try_emplace("init").second)
    statements_.push_back({"const Initializer init = normal(0.02);"});
  return "init";
}

void Declarations::require(const std::string& condition, const std::string& message) {
  // Adjacent literals, so that the line can break between them.
  const size_t cut = message.find("; ") + 2;
  if (variables_.try_emplace(condition).second)
    statements_.push_back(
        {fmt::format("require({}, {} {});", condition, quoted(message.substr(0, cut)),
                     quoted(message.substr(cut)))});
}

}  // namespace meshc::importer
