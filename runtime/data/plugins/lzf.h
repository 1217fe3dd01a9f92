// The compression `lzf` of h5py, which HDF5 itself lacks.
#pragma once

#include <hdf5.h>

namespace meshc::runtime {

/// Lets the library read it. Returns a negative number if that fails.
herr_t register_lzf();

}  // namespace meshc::runtime
