#pragma once

#include <cmath>

#include "doppio/utils/host_device.h"

namespace doppio::vision {

// Relu, LeakyRelu or Clip, or by default nothing. NaN passes.
struct Activation {
  friend bool operator==(const Activation&, const Activation&) = default;

  DOPPIO_HD float operator()(float x) const {
    x = x < 0 ? x * slope : x;
    return x < low ? low : x > high ? high : x;
  }

  float slope = 1;
  float low = -INFINITY;
  float high = INFINITY;
};

inline constexpr Activation kRelu = {.low = 0};

}  // namespace doppio::vision
