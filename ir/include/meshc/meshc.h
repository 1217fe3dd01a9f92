// The meshc language. A model includes this header, and nothing of MLIR or LLVM.
#pragma once

#include "meshc/convolution.h"
#include "meshc/model.h"
#include "meshc/order.h"
#include "meshc/tensor.h"
