#include "tools/import/aten/invocation.h"

#include <algorithm>
#include <cmath>

namespace meshc::importer {
namespace {

double number_of(const Item& item) {
  if (item.is_none || (std::isnan(item.number) && !item.name.empty()))
    throw Unsupported("a size or an option depends on a tensor's values");
  return item.number;
}

int64_t integer_of(double number) {
  expect_fit(!std::isnan(number));
  return static_cast<int64_t>(std::clamp<double>(number, -kOpenEnd, kOpenEnd));
}

}  // namespace

const Argument* Invocation::find(std::string_view name) const {
  const auto found = std::ranges::find(node_.arguments, name, &Argument::name);
  return found == node_.arguments.end() ? nullptr : &*found;
}

bool Invocation::has(std::string_view name) const {
  return find(name) != nullptr && !find(name)->items.empty();
}

const Item& Invocation::item(std::string_view name) const {
  expect_fit(has(name), "it lacks an argument");
  return find(name)->items[0];
}

Array Invocation::array_of(const Item& item) const {
  if (item.is_none) throw Unsupported("an operand is neither a tensor nor a real number");
  return item.name.empty() ? Array{literal(graph, item.number, item.type)}
                           : scope_.at(item.name)->read();
}

Array Invocation::operand(size_t position) const {
  expect_fit(position < node_.arguments.size(), "it lacks an argument");
  return array(node_.arguments[position].name);
}

bool Invocation::is_complex(size_t position) const {
  const auto found = exported_.tensors.find(node_.arguments.at(position).items.at(0).name);
  return found != exported_.tensors.end() && found->second.is_complex;
}

std::vector<std::optional<Array>> Invocation::optional_arrays(std::string_view name) const {
  expect_fit(has(name), "it lacks an argument");
  std::vector<std::optional<Array>> all;
  for (const Item& each : find(name)->items)
    all.push_back(each.is_none ? std::nullopt : std::optional(array_of(each)));
  return all;
}

std::vector<Array> Invocation::arrays(std::string_view name) const {
  expect_fit(has(name), "it lacks an argument");
  std::vector<Array> all;
  for (const Item& each : find(name)->items) all.push_back(array_of(each));
  return all;
}

double Invocation::real(std::string_view name, std::optional<double> usual) const {
  return usual && !has(name) ? *usual : number_of(item(name));
}

int64_t Invocation::integer(std::string_view name, std::optional<int64_t> usual) const {
  return integer_of(real(name, usual));
}

std::vector<double> Invocation::reals(std::string_view name) const {
  std::vector<double> all;
  if (has(name)) std::ranges::transform(find(name)->items, std::back_inserter(all), number_of);
  return all;
}

Sizes Invocation::integers(std::string_view name, Sizes usual) const {
  if (!has(name)) return usual;
  Sizes all;
  std::ranges::transform(reals(name), std::back_inserter(all), integer_of);
  return all;
}

std::string Invocation::text(std::string_view name, const std::string& usual) const {
  return find(name) == nullptr || find(name)->text.empty() ? usual : find(name)->text;
}

const TensorMeta& Invocation::result(size_t position) const {
  expect_fit(position < results() && exported_.tensors.contains(node_.results[position]),
             "it lacks a result");
  return exported_.tensors.at(node_.results[position]);
}

bool Invocation::keeps_memory() const {
  const auto found = exported_.tensors.find(node_.arguments.at(0).items.at(0).name);
  return found != exported_.tensors.end() && found->second.dtype == result().dtype &&
         found->second.is_contiguous() == result().is_contiguous() && !flag("copy");
}

Array Invocation::map(const std::vector<Array>& operands, Type type,
                      const std::function<Term(std::vector<Term>)>& function) const {
  const Letters axes = common_axes(operands);
  std::vector<Term> terms;
  terms.reserve(operands.size());
  for (const Array& each : operands) terms.push_back(each.as(type).at(axes));
  return {function(std::move(terms)), axes};
}

}  // namespace meshc::importer
