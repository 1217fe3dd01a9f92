#include "runtime/training/saving.h"

#include <atomic>

#include "runtime/base/files/shared_file.h"
#include "runtime/base/messages.h"
#include "runtime/base/together.h"
#include "runtime/engine/weights/variable_writer.h"
#include "runtime/engine/weights/verify.h"

namespace meshc::runtime {

StagedVariables stage_variables(const Program& program, Contents contents, const std::string& path,
                                DeviceThreads& devices, World& world) {
  const VariableWriter writer(program, contents);
  StagedVariables staged{
      .file = stage_together(world, path, writer.layout().file_bytes(), writer.layout().head())};
  staged.checksum = sum_of_each(world, "writing a file", [&] {
    std::atomic<uint64_t> sum = 0;
    devices.run([&](int rank, Device& device) {
      sum += writer.write_share(*staged.file, rank, device, world);
    });
    staged.file->sync();
    return sum.load();
  });
  if (world.processes() == 1) return staged;
  // Not every file system keeps what several hosts write to one file.
  try {
    verify_variables(world, staged.file->temporary(), staged.checksum, /*threads=*/1);
  } catch (const CommonSystemError&) {
    throw;
  } catch (const Error& error) {
    fail("{} did not read back as the ranks wrote it ({}); use another file system", path,
         error.what());
  }
  return staged;
}

}  // namespace meshc::runtime
