#include "runtime/base/files/shared_file.h"

#include "runtime/base/together.h"

namespace meshc::runtime {

std::unique_ptr<AtomicFile> stage_together(World& world, const std::string& path, int64_t bytes,
                                           std::string_view head) {
  std::unique_ptr<AtomicFile> file;
  const std::string name = from_first(world, "creating a file", [&] {
    file = std::make_unique<AtomicFile>(path);
    // A network file system's client fills a page past the end with zeros, over other hosts' bytes.
    file->resize(bytes);
    file->write_at(0, head);
    if (world.processes() > 1) file->sync();
    return file->temporary_name();
  });
  from_each(world, "opening a shared file", [&] {
    if (!file) file = std::make_unique<AtomicFile>(path, name);
    return "";
  });
  return file;
}

}  // namespace meshc::runtime
