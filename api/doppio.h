// All of Doppio's C++ API; docs/embedding.md shows it in use. It needs no initialisation, is the
// same with or without CUDA, and includes neither protobuf nor Eigen.
#pragma once

#include "doppio/api/exchange.h"
#include "doppio/api/functions.h"
#include "doppio/api/net_spec.h"
#include "doppio/api/training.h"
#include "doppio/core/io/checkpoint.h"
#include "doppio/core/io/tensor_file.h"
#include "doppio/core/predictor.h"
#include "doppio/core/registry.h"
#include "doppio/core/workspace.h"
#include "doppio/utils/error.h"
#include "doppio/utils/thread_pool.h"
