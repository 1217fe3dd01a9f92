// Arrow and HDF5 are large, so a job loads them only for a file that needs them.
#include <dlfcn.h>

#include "runtime/base/messages.h"
#include "runtime/data/formats/formats.h"

namespace meshc::runtime {
namespace {

std::unique_ptr<Table> open_with(const char* library, const char* format, const char* package,
                                 const std::string& path,
                                 const char* opener = "meshc_open_table_4") {
  void* plugin = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  void* entry = plugin == nullptr ? nullptr : dlsym(plugin, opener);
  if (entry == nullptr) {
    fail(
        "{0} is {1}, but that reader does not load: {2}; install {3} and build meshc or the bundle "
        "again, or put the folder of {4} on LD_LIBRARY_PATH",
        path, format, dlerror(), package, library);
  }
  std::unique_ptr<Table> table;
  reinterpret_cast<decltype(&meshc_open_table_4)>(entry)(path, table);
  return table;
}

}  // namespace

std::unique_ptr<Table> open_parquet(const std::string& path) {
  return open_with("libmeshc_parquet.so", "Parquet", "Apache Arrow (pip install pyarrow)", path);
}

std::unique_ptr<Table> open_arrow(const std::string& path) {
  return open_with("libmeshc_parquet.so", "Arrow", "Apache Arrow (pip install pyarrow)", path,
                   "meshc_open_arrow_4");
}

std::unique_ptr<Table> open_hdf5(const std::string& path) {
  return open_with("libmeshc_hdf5.so", "HDF5", "libhdf5-dev", path);
}

}  // namespace meshc::runtime
