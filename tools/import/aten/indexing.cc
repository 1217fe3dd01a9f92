// Ops that read or write where integer tensors say.

#include <algorithm>

#include "tools/import/aten/invocation.h"

namespace meshc::importer {
namespace {

/// Positions in `table` along some of its letters. The positions vary along `over`.
struct Places {
  Array table;
  Letters indexed, over;
  std::vector<Term> ids;
  /// Those of what is read or written.
  Letters axes;
};

/// Whether it is plain that none is negative.
bool is_position(const Term& ids) {
  const bool divides = ids.is(Op::pointwise, "floor_div") && ids->operands[1].is(Op::literal) &&
                       ids->operands[1]->numbers[0] > 0;
  const Term& x = divides ? ids->operands[0] : ids;
  return x.is(Op::top_k) || x.is(Op::reduce, "argmax");
}

/// NumPy's advanced indexing.
Places places_of(const Array& x, std::vector<std::optional<Array>> indices, bool may_wrap) {
  Graph& graph = x.graph();
  Places places{x.apart()};
  std::vector<Array> given;
  Sizes positions;
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    if (!indices[i]) continue;
    Array ids = *indices[i];
    if (ids.type() != Type::i32) throw Unsupported("it selects by a mask, so its shape varies");
    // This is arange(batch).
    if (x.size(i) == kMarkedBatch && ids.term.is_literal(0) && ids.rank() > 0 && ids.size(0) == 1)
      ids.term = iota(graph, ids.axes[0] = graph.letter_like(x.axis(i)));
    given.push_back(ids);
    positions.push_back(i);
  }
  expect_fit(!given.empty());
  places.over = common_axes(given);
  for (size_t i = 0; i < given.size(); ++i) {
    const Letter letter = places.indexed.emplace_back(places.table.axis(positions[i]));
    const Term ids = given[i].at(places.over);
    places.ids.push_back(may_wrap && !is_position(ids)
                             ? where(pointwise("<", {ids, 0}), ids + size_of(graph, letter), ids)
                             : ids);
  }
  const bool are_neighbours = positions.back() - positions.front() + 1 == std::ssize(positions);
  places.axes = without(places.table.axes, places.indexed);
  places.axes.insert(places.axes.begin() + (are_neighbours ? positions.front() : 0),
                     places.over.begin(), places.over.end());
  return places;
}

Places places_along(const Array& x, int64_t axis, const Array& ids) {
  std::vector<std::optional<Array>> indices(x.position(axis));
  indices.emplace_back(ids);
  return places_of(x, indices, /*may_wrap=*/false);
}

/// As in `gather` and `scatter`, where the other axes line up.
Places places_by_entry(Array x, int64_t axis, const Array& ids, bool may_cut) {
  expect_fit(x.rank() == ids.rank() && ids.type() == Type::i32);
  for (int64_t i = 0; i < x.rank(); ++i) {
    if (i == x.position(axis) || ids.size(i) >= x.size(i) || x.size(i) == kMarkedBatch) continue;
    if (!may_cut) throw Unsupported("its index is smaller than its tensor");
    x = sliced(x, i, 0, ids.size(i));
  }
  Array others = x;
  others.axes[x.position(axis)] = ids.axis(axis);
  const Letters axes = common_axes({others, ids});
  Letters own = axes;
  const Letter letter = own[x.position(axis)] = x.graph().letter_like(x.axis(axis));
  return {{x.at(own), own}, {letter}, {axes[x.position(axis)]}, {ids.at(axes)}, axes};
}

Array read_at(const Places& places) {
  Term entries = places.table.term;
  for (size_t i = 0; i < places.ids.size(); ++i)
    entries = gather(entries, places.ids[i], places.indexed[i]);
  return {entries, places.axes};
}

/// Each place compares itself with every id, so this suits few of either.
Term hits_of(const Places& places) {
  Graph& graph = places.table.graph();
  Term hits = literal(graph, 1, Type::boolean);
  for (size_t i = 0; i < places.ids.size(); ++i)
    hits =
        pointwise("&&", {hits, pointwise("==", {iota(graph, places.indexed[i]), places.ids[i]})});
  return hits;
}

Array written_at(const Places& places, const Array& values, bool adds) {
  Graph& graph = values.graph();
  if (!adds && places.ids.size() == 1 && places.over.size() == 1 &&
      is_permutation(places.ids[0], places.over[0]) &&
      graph.size(places.over[0]) == graph.size(places.indexed[0])) {
    graph.extents.join(graph.extent(places.over[0]), graph.extent(places.indexed[0]));
    const Term inverse = top_k(-cast(places.ids[0], Type::f32), places.over[0], places.indexed[0]);
    const Term moved = values.at(places.axes);
    return places.table.with(
        moved == iota(graph, places.over[0]) ? inverse : gather(moved, inverse, places.over[0]));
  }
  const Term hits = hits_of(places);
  const Term old = cast(places.table.term, Type::f32), given = values.as(Type::f32).at(places.axes);
  if (adds) return places.table.with(old + reduce("sum", where(hits, given, 0), places.over));
  // Of several values for one place, the last stays.
  Term turn = literal(graph, 1, Type::i32);
  for (const Letter letter : places.over)
    turn = turn * size_of(graph, letter) + iota(graph, letter);
  const Term last = reduce("max", where(hits, turn, 0), places.over);
  const Term kept = reduce("sum", where(pointwise("==", {turn, last}), given, 0), places.over);
  return places.table.with(where(pointwise(">", {last, 0}), kept, old));
}

Results embedding(const Invocation& call) {
  if (call.flag("scale_grad_by_freq")) throw Unsupported("it has scale_grad_by_freq");
  const Places places = places_along(call.array("weight"), 0, call.array("indices"));
  const Array rows = read_at(places);
  const int64_t padding = call.integer("padding_idx", -1);
  if (padding < 0) return rows;
  return rows.with(where(pointwise("==", {places.ids[0], padding}),
                         pointwise("stop_gradient", {rows.term}), rows.term));
}

Results index_put(const Invocation& call) {
  const Array x = call.operand(), values = call.array("values");
  const std::vector<std::optional<Array>> indices = call.optional_arrays("indices");
  if (!indices.back() || indices.back()->type() != Type::boolean)
    return written_at(places_of(x, indices, /*may_wrap=*/true), values, call.flag("accumulate"));
  Array mask = *indices.back();
  const int64_t rest = x.rank() - (std::ssize(indices) - 1) - mask.rank();
  if (values.rank() > rest || call.flag("accumulate") ||
      std::ranges::count_if(indices, [](const auto& index) { return index.has_value(); }) > 1) {
    throw Unsupported("it writes several values by a mask");
  }
  for (int64_t i = 0; i < rest; ++i) mask = unsqueezed(mask, -1);
  const Letters axes = common_axes({x, mask});
  return Array{where(mask.at(axes), values.as(x.type()).at(axes), x.at(axes)), axes};
}

Results scatter(const Invocation& call, bool adds) {
  if (!call.text("reduce").empty()) throw Unsupported("it has the option reduce");
  return written_at(
      places_by_entry(call.operand(), call.integer("dim"), call.array("index"), /*may_cut=*/false),
      call.array(call.has("src") ? "src" : "value"), adds);
}

Results scatter_reduce(const Invocation& call) {
  const Places places =
      places_by_entry(call.operand(), call.integer("dim"), call.array("index"), /*may_cut=*/false);
  const std::string how = call.text("reduce");
  const bool keeps_own = call.flag("include_self", true);
  const Term hits = hits_of(places), count = reduce("sum", cast(hits, Type::f32), places.over);
  const Term old = cast(places.table.term, Type::f32);
  const Term given = call.array("src").as(Type::f32).at(places.axes);
  Term next;
  if (how == "amax" || how == "amin") {
    const std::string name = how.substr(1);
    next = reduce(name, where(hits, given, name == "max" ? -INFINITY : INFINITY), places.over);
    if (keeps_own) next = pointwise(name + "imum", {old, next});
  } else if (how == "sum" || (how == "mean" && call.type() == Type::f32)) {
    next = reduce("sum", where(hits, given, 0), places.over);
    if (keeps_own) next = old + next;
    if (how == "mean") next = next / (keeps_own ? count + 1 : pointwise("maximum", {count, 1}));
  } else {
    throw Unsupported("it takes a product, or a mean of integers");
  }
  return places.table.with(where(pointwise(">", {count, 0}), next, old));
}

Results masked_scatter(const Invocation& call) {
  const Array x = call.operand(), source = flattened(call.array("source"), 0, -1).apart();
  const Array mask{call.array("mask").at(x.axes), x.axes};
  const Array flat = flattened(mask, 0, -1).as(Type::i32);
  const Term taken =
      reshaped(flat.with(along("cumsum", flat.term, flat.axes)), x.sizes()).at(x.axes);
  return x.with(where(mask.term, gather(source.term, taken - 1, source.axis(0)), x.term));
}

/// Only of bags with one size, which is how PyTorch passes a matrix of ids.
Results embedding_bag(const Invocation& call) {
  Graph& graph = call.graph;
  const Array offsets = call.array("offsets"), flat = call.array("indices");
  const int64_t bags = std::max<int64_t>(offsets.size(0), 1), mode = call.integer("mode", 0);
  if (offsets.term != iota(graph, offsets.axis(0)) * (flat.size(0) / bags) ||
      call.flag("include_last_offset") || call.flag("scale_grad_by_freq"))
    throw Unsupported("it has offsets or scale_grad_by_freq");
  const Places places = places_along(call.array("weight"), 0, divided(flat, 0, bags));
  Array rows = read_at(places);
  if (call.has("per_sample_weights"))
    rows.term = rows.term * divided(call.array("per_sample_weights"), 0, bags).at(places.over);
  const Letters bag{rows.axis(1)};
  const Term counts = call.has("padding_idx")
                          ? pointwise("!=", {places.ids[0], call.integer("padding_idx")})
                          : literal(graph, 1, Type::boolean);
  const Term count = reduce("sum", cast(counts, Type::f32), bag);
  const Term sum = reduce("sum", where(counts, rows.term, 0), bag);
  const Term largest = reduce("max", where(counts, rows.term, -INFINITY), bag);
  return Array{mode == 0   ? sum
               : mode == 1 ? sum / pointwise("maximum", {count, 1})
                           : where(pointwise(">", {count, 0}), largest, 0),
               without(rows.axes, bag)};
}

Results diagonal(const Invocation& call) {
  const Array x = call.operand();
  const Letter row = x.axis(call.integer("dim1", 0)), column = x.axis(call.integer("dim2", 1));
  if (call.integer("offset", call.integer("diagonal", 0)) != 0 ||
      call.graph.size(row) != call.graph.size(column))
    throw Unsupported("it is not the main diagonal of a square");
  call.graph.extents.join(call.graph.extent(row), call.graph.extent(column));
  return Array{gather(x.term, iota(call.graph, row), column),
               united(without(x.axes, {row, column}), {row})};
}

Array on_diagonal(const Invocation& call, const Array& inside, const Array& outside) {
  const Letters axes = common_axes({inside, outside});
  if (call.integer("diagonal", 0) != 0 || call.flag("wrap") || axes.size() != 2)
    throw Unsupported("it is not the main diagonal of a matrix");
  const Term is_inside = pointwise("==", {iota(call.graph, axes[0]), iota(call.graph, axes[1])});
  return {where(is_inside, inside.as(call.type()).at(axes), outside.at(axes)), axes};
}

}  // namespace

Rules indexing_rules() {
  using Call = const Invocation&;
  const auto rows_of = [](Call call) {
    const Array ids = call.array("index");
    return places_along(call.operand(), call.integer("dim"),
                        ids.rank() == 0 ? unsqueezed(ids, 0) : ids);
  };
  return {
      {"embedding", embedding},
      {"embedding_bag", embedding_bag},
      {"scatter_reduce", scatter_reduce},
      {"masked_scatter", masked_scatter},
      {"index",
       [](Call call) {
         return read_at(places_of(call.operand(), call.optional_arrays("indices"), true));
       }},
      {"index_select", [=](Call call) { return read_at(rows_of(call)); }},
      {"gather",
       [](Call call) {
         return read_at(
             places_by_entry(call.operand(), call.integer("dim"), call.array("index"), true));
       }},
      {"take_along_dim",
       [](Call call) {
         const Array ids = expanded(call.array("indices"), call.result().sizes);
         return read_at(places_by_entry(call.operand(), call.integer("dim"), ids, false));
       }},
      {"one_hot",
       [](Call call) {
         Array x = call.operand();
         if (call.integer("num_classes", -1) < 1) throw Unsupported("it has no num_classes");
         x.axes.push_back(call.graph.new_letter(call.integer("num_classes")));
         return x.with(pointwise("==", {x.as(Type::i32).term, iota(call.graph, x.axes.back())}));
       }},
      {"index_put", index_put},
      {"index_add",
       [=](Call call) {
         const Array source = call.array("source").as(Type::f32);
         return written_at(rows_of(call), source.with(source.term * call.real("alpha", 1)), true);
       }},
      {"index_fill",
       [=](Call call) { return written_at(rows_of(call), call.array("value"), false); }},
      {"isin",
       [](Call call) {
         const Array x = call.operand(0), set = call.operand(1).apart();
         const Type type = std::max(x.type(), set.type());
         const Term hits = cast(pointwise("==", {x.as(type).term, set.as(type).term}), Type::i32);
         return x.with(
             pointwise(call.flag("invert") ? "==" : "!=", {reduce("max", hits, set.axes), 0}));
       }},
      {"diagonal", diagonal},
      {"trace",
       [](Call call) {
         const Array entries = diagonal(call).arrays[0];
         return Array{reduce("sum", entries.term, entries.axes)};
       }},
      {"diag_embed",
       [](Call call) {
         if (call.has("offset") || call.has("dim1") || call.has("dim2"))
           throw Unsupported("it is not the main diagonal of the last axes");
         Array x = call.operand();
         const Letter row = x.axis(-1), column = x.axes.emplace_back(call.graph.letter_like(row));
         return x.with(
             where(pointwise("==", {iota(call.graph, row), iota(call.graph, column)}), x.term, 0));
       }},
      {"diag",
       [](Call call) -> Results {
         if (call.operand().rank() == 2) return diagonal(call);
         return on_diagonal(call, unsqueezed(call.operand(), 1),
                            {literal(call.graph, 0, call.type()), call.operand().apart().axes});
       }},
      {"fill_diagonal",
       [](Call call) { return on_diagonal(call, call.array("fill_value"), call.operand()); }},
      {"index_copy",
       [=](Call call) { return written_at(rows_of(call), call.array("source"), false); }},
      {"scatter", [](Call call) { return scatter(call, /*adds=*/false); }},
      {"scatter_add", [](Call call) { return scatter(call, /*adds=*/true); }}};
}

}  // namespace meshc::importer
