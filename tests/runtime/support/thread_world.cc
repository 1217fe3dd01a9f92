#include "tests/runtime/support/thread_world.h"

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <stdexcept>
#include <thread>

#include "runtime/collectives/barrier.h"

namespace meshc::runtime::test {
namespace {

constexpr std::string_view kEchoOfAnAbort = "another device has failed";

struct SharedState {
  Barrier barrier;
  std::vector<std::string> texts, purposes;
  std::atomic<int64_t> first_process_step = 0;
};

class ThreadWorld final : public World {
 public:
  ThreadWorld(SharedState& shared, int process) : shared_(shared), process_(process) {}

  int process() const override { return process_; }
  int processes() const override { return static_cast<int>(shared_.texts.size()); }
  void report_progress() override { ++progress_reports; }

  void report_step(int64_t step) override {
    if (process_ != 0) return;
    shared_.first_process_step = step;
    shared_.first_process_step.notify_all();
  }
  void wait_for_step(int64_t step) override {
    for (int64_t seen = 0; (seen = shared_.first_process_step) < step;) {
      shared_.first_process_step.wait(seen);
    }
  }

  std::vector<std::string> exchange(std::string_view purpose, std::string_view text) override {
    shared_.texts[process_] = text;
    shared_.purposes[process_] = purpose;
    shared_.barrier.wait_unless_aborted();
    std::vector<std::string> texts = shared_.texts;
    const bool is_in_step = std::ranges::count(shared_.purposes, purpose) == processes();
    shared_.barrier.wait();
    if (!is_in_step) throw std::logic_error("the processes met for different purposes");
    return texts;
  }

 private:
  SharedState& shared_;
  int process_;
};

}  // namespace

int run_apart(int processes, const std::function<int(World&)>& process) {
  const std::vector<std::string> blank(processes);
  SharedState shared{Barrier(processes, /*may_spin=*/false), blank, blank};
  std::vector<std::string> errors(processes);
  std::vector<int> statuses(processes, -1);
  std::vector<std::thread> threads(processes);
  for (int i = 0; i < processes; ++i) {
    threads[i] = std::thread([&, i] {
      ThreadWorld world(shared, i);
      try {
        statuses[i] = process(world);
      } catch (const std::exception& error) {
        errors[i] = error.what();
        shared.barrier.abort();
      }
      world.report_step(INT64_MAX);
    });
  }
  for (std::thread& thread : threads) thread.join();
  for (const std::string& error : errors) {
    if (error.empty() || error == kEchoOfAnAbort) continue;
    std::fprintf(stderr, "error: %s\n", error.c_str());
    return 1;
  }
  return std::ranges::count(statuses, statuses[0]) == processes ? statuses[0] : -1;
}

}  // namespace meshc::runtime::test
