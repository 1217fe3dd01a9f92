// The Python process that tokenizes. The executable holds its source, and so can be moved.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/data/text/cache.h"

namespace meshc::runtime {

struct HelperModule {
  const char* file_name;
  std::string_view source;
};

/// The files of the folder `helper`.
std::vector<HelperModule> helper_modules();

class Helper {
 public:
  /// Its source and the request are written to `folder`.
  Helper(const nlohmann::json& request, const std::filesystem::path& folder);
  Helper(const Helper&) = delete;
  Helper& operator=(const Helper&) = delete;
  /// Ends it, if it still runs.
  ~Helper();

  void write_line(std::string_view line) const;
  /// Nothing once it has ended. Throws what it fails with. Only a helper that computes or prints
  /// reports progress, so that one which is stuck does not hang a job.
  std::optional<std::string> read_line(const std::function<void()>& report_progress);

 private:
  void confirm_success();

  Descriptor errors_;
  std::unique_ptr<Descriptor> socket_;
  pid_t process_ = 0;
  std::string unread_;
};

/// Gives `take` each line that the helper prints. Throws what it fails with.
void run_helper(const nlohmann::json& request, const CacheWork& work,
                const std::function<void(const std::string&)>& take);

}  // namespace meshc::runtime
