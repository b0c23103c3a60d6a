#pragma once

#include <cstdint>
#include <type_traits>

#include "doppio/core/context.h"
#include "doppio/utils/host_device.h"

namespace doppio::vision {

template <class Body>
struct WholeRow {
  void operator()(int64_t row) const { body(row, 0, width); }

  Body body;
  int64_t width;
};

template <class Body>
struct OneElement {
  DOPPIO_HD void operator()(int64_t i) const { body(i / width, i % width, i % width + 1); }

  Body body;
  int64_t width;
};

// Calls body(row, begin, end) on spans of columns that cover a matrix of floats once. The CPU takes
// whole rows, and so divides once for each, and a GPU takes single elements.
template <class Context, class Body>
void ForEachSpan(Context& context, int64_t rows, int64_t width, const Body& body) {
  if (width == 0) return;
  if constexpr (std::is_same_v<Context, CPUContext>) {
    ForEachIndex(context, rows, 2 * width * sizeof(float), WholeRow<Body>{body, width});
  } else {
    ForEachIndex(context, rows * width, 2 * sizeof(float), OneElement<Body>{body, width});
  }
}

}  // namespace doppio::vision
