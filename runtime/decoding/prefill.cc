#include "runtime/decoding/prefill.h"

#include <algorithm>
#include <map>

namespace meshc::runtime {
namespace {

/// Every function that reads a token has this input.
const Input* lengths_of(const Function& function) {
  const auto found = std::ranges::find(function.inputs, "lengths", &Input::name);
  return found == function.inputs.end() ? nullptr : &*found;
}

}  // namespace

Prefill::Prefill(Engine& engine) : decoding_(engine.program().decoding) {
  const Program& program = engine.program();
  const Shape& ids = function_named(program, kDecodeFunction).outputs.front().shape;
  slots_ = whole_elements(std::span(ids).first(ids.size() - 1));
  batch_ = {.size = slots_, .local_size = slots_};
  for (const Function& function : program.functions) {
    const Input* lengths = lengths_of(function);
    if (find_output(function, Output::Kind::prediction) != nullptr || lengths == nullptr) continue;
    sizes_.push_back({HostCall(engine, function), row_length(*lengths)});
    batch_ = lengths->shape[lengths->example_rank - 1];
  }
}

Range Prefill::share_of(int64_t slot) const {
  const int64_t outer = slot - slot % batch_.size;
  const int64_t begin = slot - (slot - outer) % batch_.local_size;
  return {begin, std::min(begin + batch_.local_size, outer + batch_.size)};
}

bool Prefill::can_fill(int64_t slot) const {
  return sizes_.empty() ||
         share_of(slot).size() * sizes_.front().tokens_in_row >= decoding_.source_length;
}

int64_t Prefill::positions_of(const Job& job) const {
  return decoding_.reads_padding ? decoding_.source_length : std::ssize(job.ids);
}

std::vector<Prefill::Part> Prefill::pack(const std::vector<Job>& jobs,
                                         int64_t tokens_in_row) const {
  std::vector<Part> parts;
  std::map<int64_t, int64_t> used_rows;
  for (const Job& job : jobs) {
    const Range share = share_of(job.slot);
    int64_t& used = used_rows[share.begin];
    const int64_t room = (share.size() - used) * tokens_in_row, left = positions_of(job) - job.done;
    const int64_t tokens = decoding_.has_source()
                               ? (left <= room ? left : 0)
                               : std::min({left, room, decoding_.most_positions});
    parts.push_back({share.begin + used, tokens});
    used += (tokens + tokens_in_row - 1) / tokens_in_row;
  }
  return parts;
}

Prefill::Size& Prefill::size_for(const std::vector<Job>& jobs) {
  const auto busiest_share = [&](const Size& size) {
    std::map<int64_t, int64_t> tokens;
    int64_t most = 0;
    for (const Part& part : pack(jobs, size.tokens_in_row)) {
      if (part.tokens > 0) most = std::max(most, tokens[share_of(part.row).begin] += part.tokens);
    }
    return most;
  };
  auto size = sizes_.begin();
  while (size + 1 != sizes_.end() && busiest_share(size[1]) > 0 &&
         2 * busiest_share(*size) <= batch_.local_size * size->tokens_in_row) {
    ++size;
  }
  return *size;
}

void Prefill::bind(Size& size, const Job& job, const Part& part) const {
  for (int64_t i = 0; i < part.tokens; ++i) {
    const int64_t position = job.done + i, place = part.row * size.tokens_in_row + i;
    const int64_t row = place / size.tokens_in_row;
    size.call.set("ids", place,
                  position < std::ssize(job.ids) ? job.ids[position]
                                                 : static_cast<int32_t>(decoding_.padding));
    size.call.set("lengths", place, static_cast<int32_t>(position + 1));
    size.call.set("slots", row, static_cast<int32_t>(job.slot - row));
    size.call.set("source_lengths", row, static_cast<int32_t>(job.ids.size()));
  }
}

void Prefill::run(std::vector<Job> jobs) {
  const auto is_done = [&](const Job& job) { return job.done == positions_of(job); };
  for (std::erase_if(jobs, is_done); !jobs.empty() && !sizes_.empty();
       std::erase_if(jobs, is_done)) {
    Size& size = size_for(jobs);
    const std::vector<Part> parts = pack(jobs, size.tokens_in_row);
    for (size_t i = 0; i < jobs.size(); ++i) {
      bind(size, jobs[i], parts[i]);
      jobs[i].done += parts[i].tokens;
    }
    size.call.run({});
  }
}

}  // namespace meshc::runtime
