#include "tests/emulator/machine.h"

#include <sysexits.h>

#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <sstream>

namespace meshc::emulator {

Settings& settings() {
  static Settings settings;
  return settings;
}

std::unique_lock<std::mutex> lock_machine() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

int& current_gpu() {
  thread_local int gpu = 0;
  return gpu;
}

std::vector<int> visible_gpus() {
  const char* list = std::getenv("MESHC_EMULATOR_GPUS");
  std::vector<int> gpus(list == nullptr ? settings().gpus : 0);
  std::iota(gpus.begin(), gpus.end(), 0);
  std::istringstream words(list == nullptr ? "" : list);
  for (std::string word; std::getline(words, word, ',');) gpus.push_back(std::stoi(word));
  return gpus;
}

uint64_t seed() {
  const char* text = std::getenv("MESHC_EMULATOR_SEED");
  return text == nullptr ? 0 : std::stoull(text);
}

uint32_t choose(uint32_t count) {
  static std::mt19937 random(seed());
  return (uint64_t{random()} * count) >> 32;
}

void fault(const std::string& message) {
  std::fprintf(stderr, "emulator: %s\n", message.c_str());
  std::_Exit(EX_SOFTWARE);
}

}  // namespace meshc::emulator
