#include "runtime/data/inspect.h"

#include <bit>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "runtime/base/messages.h"
#include "runtime/base/world.h"
#include "runtime/data/open_files.h"
#include "runtime/data/preview.h"

namespace meshc::runtime {
namespace {

Example room_for(const std::vector<Input>& inputs) {
  Example example;
  for (const Input& input : inputs) example.emplace_back(row_length(input));
  return example;
}

TableStats stats_of(const DataFile& file, const DataContext& context) {
  TableStats stats;
  if (file.table() != nullptr) {
    file.table()->scan([] {}, &stats);
    return stats;
  }
  const Source& source = *file.tensors;
  stats.rows = source.rows();
  for (const Input& input : context.inputs) {
    stats.columns.push_back(
        {.name = context.options.column_for(input), .is_float = input.type == Type::f32});
  }
  Example example = room_for(context.inputs);
  const std::vector<Values> cells(example.begin(), example.end());
  for (int64_t row = 0; row < source.rows(); ++row) {
    for (int input = 0; input < std::ssize(example); ++input) {
      source.read(input, {context.inputs[input].example_rank > 0 ? row : 0}, 0,
                  std::ssize(example[input]), example[input].data());
    }
    stats.add(cells);
  }
  return stats;
}

void print_stats(const std::string& subject, const TableStats& stats, int64_t examples) {
  fmt::print("{}: {} rows, {} skipped, {} examples\n", subject, stats.rows, stats.skipped,
             examples);
  for (const ColumnStats& column : stats.columns) {
    if (column.count == 0) continue;
    const auto text = [&](double value) {
      return column.is_float ? fmt::to_string(static_cast<float>(value))
                             : fmt::format("{:.0f}", value);
    };
    fmt::print("  {}: lengths {:.0f} to {:.0f}, {} {} from {} to {}\n", column.name,
               column.lengths.least, column.lengths.most, column.count,
               column.is_float ? "values" : "ids", text(column.values.least),
               text(column.values.most));
  }
}

void add_to(TableStats& total, const TableStats& part) {
  total.rows += part.rows;
  total.skipped += part.skipped;
  for (const ColumnStats& column : part.columns) {
    const auto same = std::ranges::find(total.columns, column.name, &ColumnStats::name);
    if (same == total.columns.end()) {
      total.columns.push_back(column);
      continue;
    }
    same->count += column.count;
    same->lengths.add(column.lengths);
    same->values.add(column.values);
  }
}

void report(const std::string& fault) {
  std::fflush(stdout);
  fmt::print(stderr, "error: {}\n", fault);
}

}  // namespace

std::unique_ptr<Dataset> check_data(const std::vector<Input>& inputs, const DataOptions& options,
                                    Pass pass, FilesSeen& seen) {
  if (options.paths.front() == kSynthetic) {
    fmt::print("synthetic data is always valid\n");
    return std::make_unique<Dataset>(inputs, options, 0, pass);
  }
  check_batch_sizes(inputs);
  auto files = std::make_unique<OpenFiles>(inputs, options, pass, alone());
  TableStats total;
  int64_t examples = 0;
  bool is_good = true;
  for (const std::string& file : files->paths()) {
    try {
      const DataFile& opened = files->add(file);
      const TableStats stats = stats_of(opened, files->context());
      const int64_t own = opened.tensors ? opened.tensors->rows() : opened.table()->examples();
      print_stats(file, stats, own);
      add_to(total, stats);
      examples += own;
      const auto [first, is_new] = seen.emplace(stats.digest, file);
      if (!is_new && stats.rows > stats.skipped) {
        fmt::print("warning: {} is a duplicate of {}: they hold the same rows\n", file,
                   first->second);
      }
    } catch (const std::exception& error) {
      report(error.what());
      is_good = false;
    }
  }
  if (!is_good) return nullptr;
  if (files->paths().size() > 1) {
    print_stats(fmt::format("all {} files", files->paths().size()), total, examples);
  }
  std::fflush(stdout);
  // Each part of a mixture needs rows of its own.
  auto data = is_mixture(options, pass) ? std::make_unique<Dataset>(inputs, options, 0, pass)
                                        : std::make_unique<Dataset>(std::move(files), 0);
  if (pass != Pass::prediction) warn_of_shifted_labels(inputs, *data);
  show_example(inputs, options, *data);
  return data;
}

void print_examples(const std::vector<Input>& inputs, const DataOptions& options, uint64_t seed,
                    Pass pass, int64_t count) {
  const Dataset data(inputs, options, seed, pass);
  if (pass != Pass::training) count = std::min(count, data.rows());
  Example example = room_for(inputs);
  for (int64_t position = 0; position < count; ++position) {
    nlohmann::ordered_json line;
    if (pass != Pass::training) line["source_row"] = data.source_row(position);
    for (int input = 0; input < std::ssize(inputs); ++input) {
      std::vector<int32_t>& row = example[input];
      data.read(input, 1, position, 0, std::ssize(row), row.data());
      nlohmann::ordered_json& values = line[inputs[input].name] = row;
      if (inputs[input].type != Type::f32) continue;
      for (size_t i = 0; i < row.size(); ++i) values[i] = std::bit_cast<float>(row[i]);
    }
    fmt::print("{}\n", line.dump());
  }
}

}  // namespace meshc::runtime
