#include "tools/import/aten/array.h"

#include <algorithm>
#include <numeric>

namespace meshc::importer {
namespace {

std::vector<Extent> extents_of(const Graph& graph, const Letters& letters) {
  std::vector<Extent> extents;
  for (const Letter letter : letters) extents.push_back(graph.extent(letter));
  return extents;
}

Array replacing(const Array& x, int64_t axis, Letter letter, Term term) {
  Array result = x.with(std::move(term));
  result.axes[x.position(axis)] = letter;
  return result;
}

/// Python writes positions such as `length - 1` into the graph as plain numbers.
void pin_if_far(const Array& x, int64_t axis, int64_t position) {
  if (position > 1 || (position == 1 && x.size(axis) == 2)) x.graph().pin(x.axis(axis));
}

double count_of(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), 1.0, std::multiplies<double>());
}

}  // namespace

void expect_fit(bool fits, const char* what) {
  if (!fits) throw Misfit(what);
}

Sizes Array::sizes() const {
  Sizes all;
  for (const Letter letter : axes) all.push_back(graph().size(letter));
  return all;
}

int64_t Array::position(int64_t axis) const {
  expect_fit(axis >= -rank() && axis < rank(), "it names an axis that its tensor lacks");
  return axis < 0 ? axis + rank() : axis;
}

Array Array::apart() const {
  Letters letters;
  for (const Letter letter : axes) letters.push_back(graph().letter_like(letter));
  return {term.relabelled(axes, letters), letters};
}

Term Array::at(const Letters& letters) const {
  expect_fit(axes.size() <= letters.size());
  const Letters own(letters.end() - rank(), letters.end());
  Graph& g = graph();
  Term result = term;
  for (size_t i = 0; i < own.size(); ++i) {
    if (g.size(axes[i]) != g.size(own[i])) {
      expect_fit(g.size(axes[i]) == 1);
      result = select(result, axes[i], 0);
    } else if (g.size(axes[i]) != 1 || term.has(axes[i])) {
      g.extents.join(g.extent(axes[i]), g.extent(own[i]));
    }
  }
  return result.relabelled(axes, own);
}

Letters Array::real_axes() const {
  Letters letters = axes;
  std::erase_if(letters, [&](Letter l) { return graph().size(l) == 1 && !term.has(l); });
  return letters;
}

Letters new_axes(Graph& graph, const Sizes& sizes) {
  Letters axes;
  for (const int64_t size : sizes) axes.push_back(graph.new_letter(size));
  return axes;
}

Letters common_axes(const std::vector<Array>& arrays) {
  Letters axes;
  for (const Array& x : arrays) {
    for (int64_t i = 0; i < x.rank(); ++i) {
      if (i == std::ssize(axes)) axes.push_back(x.graph().new_letter(1));
      if (x.size(-1 - i) != 1) axes[i] = x.graph().letter_like(x.axis(-1 - i));
    }
  }
  std::ranges::reverse(axes);
  return axes;
}

Array reshaped(const Array& x, const Sizes& sizes) {
  Graph& graph = x.graph();
  if (sizes == x.sizes()) return x;
  expect_fit(count_of(sizes) == count_of(x.sizes()) && count_of(sizes) < 0x1p62);
  Array result{x.term, new_axes(graph, sizes)};
  if (count_of(sizes) == 0) return result.with(literal(graph, 0, x.type()));
  Letters from, to;
  for (const Letter letter : x.axes) {
    if (graph.size(letter) == 1) result.term = select(result.term, letter, 0);
    if (graph.size(letter) != 1) from.push_back(letter);
  }
  std::ranges::copy_if(result.axes, std::back_inserter(to),
                       [&](Letter letter) { return graph.size(letter) != 1; });
  for (const auto& [read, written] : reshape_groups(graph, from, to)) {
    graph.extents.equate(extents_of(graph, read), extents_of(graph, written));
  }
  return result.with(reshape(result.term, from, to));
}

Array permuted(const Array& x, const Sizes& order) {
  Letters axes;
  for (const int64_t axis : order) axes = united(axes, {x.axis(axis)});
  expect_fit(axes.size() == x.axes.size());
  return {x.term, axes};
}

Array unsqueezed(const Array& x, int64_t axis) {
  Array result = x;
  result.axes.push_back(x.graph().new_letter(1));
  std::rotate(result.axes.begin() + result.position(axis), result.axes.end() - 1,
              result.axes.end());
  return result;
}

Array expanded(const Array& x, const Sizes& sizes) {
  expect_fit(x.axes.size() <= sizes.size());
  Letters axes = new_axes(x.graph(), sizes);
  for (int64_t i = 1; i <= x.rank(); ++i) {
    if (x.size(-i) != 1) axes[axes.size() - i] = x.axis(-i);
  }
  return {x.at(axes), axes};
}

Array selected(const Array& x, int64_t axis, int64_t position) {
  expect_fit(position >= -x.size(axis) && position < x.size(axis));
  pin_if_far(x, axis, position);
  return {select(x.term, x.axis(axis), position), without(x.axes, {x.axis(axis)})};
}

Array sliced(const Array& x, int64_t axis, int64_t start, int64_t end, int64_t step) {
  Graph& graph = x.graph();
  const int64_t size = x.size(axis);
  const Letter letter = x.axis(axis);
  const auto within = [&](int64_t i) { return std::clamp<int64_t>(i < 0 ? i + size : i, 0, size); };
  expect_fit(step >= 1);
  const int64_t first = within(start), count = (within(end) - first + step - 1) / step;
  if (count == size) {
    // It would cut a longer tensor.
    if (start < 0 || (end > 0 && end < INT32_MAX)) pin_if_far(x, axis, size);
    return x;
  }
  if (count <= 0) return replacing(x, axis, graph.new_letter(0), literal(graph, 0, x.type()));
  const bool ends_relative = end < 0 || end >= INT32_MAX;
  pin_if_far(x, axis, ends_relative ? start : std::max(start, end));
  if (count == 1) {
    if (ends_relative != (start < 0)) pin_if_far(x, axis, size);
    return unsqueezed(selected(x, axis, start < 0 ? first - size : first), x.position(axis));
  }
  if (start < -size || (start < 0 && !ends_relative) || (start < 0 && step > 1))
    pin_if_far(x, axis, size);
  const Letter part = graph.new_letter(count);
  if (ends_relative && start >= 0) {
    const int64_t offset = std::min<int64_t>(end, 0) - start + step - 1;
    graph.extents.define(graph.extent(part), {{graph.extent(letter)}, offset, 1, step});
  }
  if (step > 1) return resampled(x, axis, part, iota(graph, part) * step + first);
  const std::vector<double> ends{static_cast<double>(start < 0 ? first - size : first),
                                 static_cast<double>(end >= INT32_MAX ? kOpenEnd : end)};
  return replacing(x, axis, part,
                   graph.make({Op::slice, x.type(), {x.term}, {letter}, {part}, "", ends}));
}

Array padded(const Array& x, int64_t axis, int64_t before, int64_t after, double fill) {
  if (before < 0) return padded(sliced(x, axis, -before, kOpenEnd), axis, 0, after, fill);
  if (after < 0) return padded(sliced(x, axis, 0, after), axis, before, 0, fill);
  if (before == 0 && after == 0) return x;
  Graph& graph = x.graph();
  pin_if_far(x, axis, std::max(before, after));
  const Letter whole = graph.new_letter(before + x.size(axis) + after);
  graph.extents.define(graph.extent(whole), {{graph.extent(x.axis(axis))}, before + after});
  const std::vector<double> numbers{static_cast<double>(before), static_cast<double>(after),
                                    literal(graph, fill, x.type())->numbers[0]};
  return replacing(x, axis, whole,
                   graph.make({Op::pad, x.type(), {x.term}, {x.axis(axis)}, {whole}, "", numbers}));
}

Array concatenated(const std::vector<Array>& parts, int64_t axis) {
  expect_fit(!parts.empty());
  std::vector<Array> filled, others;
  std::ranges::copy_if(parts, std::back_inserter(filled),
                       [](const Array& part) { return count_of(part.sizes()) > 0; });
  if (filled.size() <= 1) return filled.empty() ? parts[0] : filled[0];
  Graph& graph = parts[0].graph();
  Call call{Op::concat, Type::boolean};
  for (const Array& part : filled) {
    expect_fit(part.rank() == filled[0].rank());
    others.push_back(replacing(part, axis, graph.new_letter(1), part.term));
    call.type = std::max(call.type, part.type());
  }
  Letters axes = common_axes(others);
  Letter& joined = axes[filled[0].position(axis)];
  int64_t size = 0;
  for (const Array& part : filled) {
    joined = call.consumed.emplace_back(graph.letter_like(part.axis(axis)));
    call.operands.push_back(part.as(call.type).at(axes));
    size += part.size(axis);
  }
  joined = call.produced.emplace_back(graph.new_letter(size));
  graph.extents.define(graph.extent(joined), {extents_of(graph, call.consumed)});
  return {graph.make(std::move(call)), axes};
}

Array resampled(const Array& x, int64_t axis, Letter letter, const Term& ids) {
  return replacing(x, axis, letter, gather(x.term, ids, x.axis(axis)));
}

Array written_unseen(const Array& before, const Array& now) {
  const Letters axes = common_axes({before, now});
  const Term old = before.at(axes), value = pointwise("stop_gradient", {now.at(axes)});
  return {old->is_learned ? value + (old - pointwise("stop_gradient", {old})) : value, axes};
}

Array with_dropout(const Array& x, double rate) {
  if (rate == 0 || rate >= 1) return rate == 0 ? x : x.with(x.term * 0);
  const Letters axes = x.real_axes();
  return x.with(x.graph().make(
      {Op::dropout, Type::f32, {x.term}, axes, axes, "", {rate}, "", x.graph().next_serial()}));
}

Array divided(const Array& x, int64_t axis, int64_t parts) {
  expect_fit(parts >= 1);
  Sizes sizes = x.sizes();
  sizes[x.position(axis)] /= parts;
  sizes.insert(sizes.begin() + x.position(axis), parts);
  return reshaped(x, sizes);
}

Array flattened(const Array& x, int64_t first, int64_t last) {
  Sizes sizes = x.sizes();
  const auto begin = sizes.begin() + x.position(first), end = sizes.begin() + x.position(last) + 1;
  expect_fit(begin < end && count_of(sizes) < 0x1p62);
  *begin = static_cast<int64_t>(count_of({begin, end}));
  sizes.erase(begin + 1, end);
  return reshaped(x, sizes);
}

}  // namespace meshc::importer
