#include "doppio/operators/dense/gemm.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <tuple>
#include <utility>

#include "doppio/operators/dense/block_copy.h"
#include "doppio/operators/dense/gemm_kernels.h"
#include "doppio/operators/dense/panels.h"
#include "doppio/operators/dense/rectify.h"
#include "doppio/operators/dense/skipping_kernel.h"
#include "doppio/operators/dense/tasks.h"

namespace doppio {
namespace {

// A block of the right factor stays in the second-level cache while the rows of the left one pass.
constexpr int64_t kRightBlockBytes = 256 << 10;
// A factor of this size is read in place at any strides, as it fits in the first-level cache.
constexpr int64_t kSmallFactorBytes = 16 << 10;
// The rows of a transposed left factor that are turned around at once.
constexpr int64_t kLeftBlockRows = 16 * kTileRows;
// With no more rows, a right factor is not read often enough to be worth a copy.
constexpr int64_t kFewRows = 3 * kTileRows;
// Longer sums are taken in parts, whose results add up in double.
constexpr int64_t kMaxFloatDepth = 1 << 15;

// The step, in whole cache lines and at most `limit`, that cuts `size` into nearly equal parts.
int64_t EvenStep(int64_t size, int64_t limit) {
  return size <= limit ? size : RoundUp(CeilDiv(size, CeilDiv(size, limit)), 16);
}

// Whether a quarter or more of `a` is zero, judging by a few runs of elements spread over it.
bool HasManyZeros(const Gemm& gemm) {
  constexpr int64_t kRuns = 16, kRun = 32;
  const int64_t size = gemm.m * gemm.k;
  if (size < kRuns * kRun) return false;
  int zeros = 0;
  for (int64_t run = 0; run < kRuns; ++run) {
    const float* values =
        static_cast<const float*>(gemm.a.data) + (size - kRun) / (kRuns - 1) * run;
    for (int64_t i = 0; i < kRun; ++i) zeros += values[i] == 0;
  }
  return 4 * zeros >= kRuns * kRun;
}

// A product in float or double, except that `b` may hold a 16-bit type. The method and the steps in
// depth, which decide the rounding, do not depend on the thread count.
template <class S>
class BlockedProduct {
 public:
  BlockedProduct(const Gemm& gemm, DataType b_type)
      : gemm_(gemm),
        b_type_(b_type),
        kernels_(GemmKernelsFor<S>(b_type)),
        b_copies_(BlockCopiesFor(b_type)),
        width_(2 * kernels_.lanes),
        method_(ChooseMethod()),
        // Far apart, the columns of a transposed matrix would share a few sets of the cache.
        packs_left_(method_ == Method::kSkip
                        ? gemm.a.column_stride != 1
                        : gemm.a.row_stride == 1 && gemm.m > kTileRows && gemm.k > 1 &&
                              gemm.k * gemm.a.column_stride * kSize > kSmallFactorBytes &&
                              gemm.a.column_stride > width_),
        depth_step_(ChooseDepthStep()) {}

  void Run() const {
    const auto [m, n, k] = std::tuple(gemm_.m, gemm_.n, gemm_.k);
    // Few rows wait for memory, and a shallow product for its stores.
    const double cycles = 1.0 * gemm_.batch * std::max<int64_t>(m, 4) * n * (k + 4) / width_;
    const int workers = WorkersFor(cycles);
    Cuts rows = {m, kTileRows};
    Cuts columns = {n, width_, method_ == Method::kSkip ? 4 : 1};
    Cut(workers, rows, columns);
    const int64_t parts = rows.parts * columns.parts;
    const int64_t items = workers == 1 ? gemm_.batch : CeilDiv(gemm_.batch, 8 * workers);

    const int64_t left_size = packs_left_ ? kLeftBlockRows * OddLines<S>(depth_step_) : 0;
    const int64_t packed_columns = method_ == Method::kSkip      ? OddLines<S>(columns.Largest())
                                   : method_ == Method::kInPlace ? width_
                                                                 : columns.Largest();
    const int64_t right_size = method_ == Method::kDots ? 0 : depth_step_ * packed_columns;
    const auto run_task = [&](int64_t task, void* buffer) {
      const int64_t i = task % parts / columns.parts;
      const int64_t j = task % columns.parts;
      Part part = {.item = task / parts * items,
                   .row = rows.Start(i),
                   .rows = rows.Start(i + 1) - rows.Start(i),
                   .column = columns.Start(j),
                   .columns = columns.Start(j + 1) - columns.Start(j),
                   .left_buffer = static_cast<S*>(buffer),
                   .right_buffer = static_cast<S*>(buffer) + left_size};
      const int64_t end = std::min(part.item + items, gemm_.batch);
      for (; part.item < end; ++part.item) Multiply(part);
    };
    ForEachTask(CeilDiv(gemm_.batch, items) * parts, workers > 1, (left_size + right_size) * kSize,
                run_task);
  }

 private:
  static constexpr int64_t kSize = sizeof(S);

  enum class Method {
    kDots,     // dot products, with both factors where they are
    kInPlace,  // the panel kernel, with the right factor where it is
    kPack,     // the panel kernel, on a copy of each block of the right factor
    kCopy,     // the same, where the first rows make the copy as they read the block
    kSkip,     // the kernel that skips the left factor's zeros, on a copy
  };

  // A rectangle of one result of the batch, and the memory to compute it with.
  struct Part {
    int64_t item;
    int64_t row;
    int64_t rows;
    int64_t column;
    int64_t columns;
    S* left_buffer;
    S* right_buffer;
  };

  Method ChooseMethod() const {
    const auto [m, n, k] = std::tuple(gemm_.m, gemm_.n, gemm_.k);

    if (gemm_.a.column_stride == 1 && gemm_.b.row_stride == 1 && k >= kernels_.lanes) {
      // Each dot product ends by adding up lanes, which costs about as much as packing eight
      // elements of its column would. Panels waste the lanes that few columns do not fill.
      if (m <= std::clamp<int64_t>(k / 8, 2, 28)) return Method::kDots;
      if (n < kernels_.lanes && k >= 4 * kernels_.lanes) return Method::kDots;
    }
    if (std::is_same_v<S, float> && gemm_.batch == 1 && m > kFewRows && SuitsSkipping(n, k) &&
        HasManyZeros(gemm_)) {
      return Method::kSkip;
    }
    const bool few_reads = m <= kFewRows || k * n * kSize <= kSmallFactorBytes;
    const bool readable = gemm_.b.column_stride == 1 && b_type_ == kDataTypeOf<S>;
    if (!few_reads || !readable) return Method::kPack;
    // Rows that are a multiple of 2 KiB apart evict each other before they are read again.
    const bool collides = gemm_.b.row_stride * kSize % 2048 == 0 && n % width_ == 0;
    return collides && m > kTileRows && m <= kFewRows ? Method::kCopy : Method::kInPlace;
  }

  int64_t ChooseDepthStep() const {
    if (method_ == Method::kDots) return EvenStep(gemm_.k, 4096);
    if (method_ == Method::kCopy) return EvenStep(gemm_.k, 64);
    const bool streams = gemm_.k * gemm_.n * kSize > kSmallFactorBytes && gemm_.n > 2 * width_;
    if (method_ == Method::kInPlace && streams) {
      // Each row that is read in place is one more stream for the prefetcher, but each step is one
      // more rounding of the result.
      return std::clamp<int64_t>(gemm_.k / 512, gemm_.m <= 2 ? 8 : 32, 512);
    }
    if (method_ == Method::kSkip) {
      // While the result fits in the cache, so should the copy.
      return std::min<int64_t>(gemm_.k, packs_left_ || gemm_.m <= 2 * kSkippingRows ? 128 : 512);
    }
    return EvenStep(gemm_.k, packs_left_ ? 128 : 512);
  }

  // Cuts the result into parts whose right block fits in the cache, and then until the workers get
  // equal shares.
  void Cut(int workers, Cuts& rows, Cuts& columns) const {
    if (method_ == Method::kSkip) {
      columns.parts = CeilDiv<int64_t>(gemm_.n, 512);
    } else if (method_ == Method::kPack || method_ == Method::kCopy || gemm_.m > kFewRows) {
      const int64_t panels = kRightBlockBytes / kSize / depth_step_ / width_;
      columns.parts = CeilDiv(columns.units(), std::max<int64_t>(1, panels));
    }
    // What a part costs beyond its arithmetic, as if it had this many more rows or columns. It
    // reads or packs the right factor again, and the left one; and it may share cache lines of the
    // result, which the skipping kernel writes many times.
    const bool skips = method_ == Method::kSkip;
    const double extra_rows = skips ? 16 : method_ == Method::kPack ? 10 : 3;
    const double extra_columns = skips ? 150 : (packs_left_ ? 12 : 3) + 2000.0 / depth_step_;
    while (workers > 1) {
      const int64_t tasks = gemm_.batch * rows.parts * columns.parts;
      if (tasks >= 8 * workers) return;
      const double row_cost = rows.CostOfACut(extra_rows);
      const double column_cost = columns.CostOfACut(extra_columns);
      const double cost = std::min(row_cost, column_cost);
      // Spare parts, which let one worker make up for another, are made only if they are cheap.
      if (std::isinf(cost) || (tasks % workers == 0 && cost > 0.02)) return;
      ++(row_cost <= column_cost ? rows : columns).parts;
    }
  }

  void Multiply(Part part) const {
    const int64_t rest = part.columns & (width_ - 1);
    const bool is_small = gemm_.m * gemm_.k * kSize <= kSmallFactorBytes;
    const bool splits = method_ == Method::kInPlace || (method_ == Method::kPack && is_small);
    if (!splits || rest == 0 || rest >= kernels_.lanes) return Multiply(part, method_);
    // Columns that do not fill a vector need padding, unless some can be computed again with them.
    if (part.columns == rest) return Multiply(part, Method::kPack);
    part.columns -= rest;
    Multiply(part, method_);
    part.column += part.columns + rest - kernels_.lanes;
    part.columns = kernels_.lanes;
    Multiply(part, method_);
  }

  void Multiply(const Part& part, Method method) const {
    const GemmFactor& a = gemm_.a;
    const GemmFactor& b = gemm_.b;
    const S* left =
        static_cast<const S*>(a.data) + part.item * a.batch_stride + part.row * a.row_stride;
    const int64_t right = part.item * b.batch_stride + part.column * b.column_stride;
    const S* bias = gemm_.bias ? static_cast<const S*>(gemm_.bias) + part.column : nullptr;
    S* out = static_cast<S*>(gemm_.c) + part.item * gemm_.c_batch_stride + part.row * gemm_.n +
             part.column;
    for (int64_t k = 0, depth = 0; k < gemm_.k; k += depth) {
      depth = std::min(depth_step_, gemm_.k - k);
      GemmBlock<S> block = {.rows = part.rows,
                            .columns = part.columns,
                            .depth = depth,
                            .left = left + k * a.column_stride,
                            .left_row_stride = a.row_stride,
                            .left_depth_stride = a.column_stride,
                            .right = Advance(b.data, b_type_, right + k * b.row_stride),
                            .right_depth_stride = b.row_stride,
                            .right_column_stride = b.column_stride,
                            .addend = k == 0 ? bias : out,
                            .addend_stride = k == 0 ? 0 : gemm_.n,
                            .out = out,
                            .out_stride = gemm_.n,
                            .rectify = gemm_.rectify && k + depth == gemm_.k,
                            .copy = method == Method::kCopy ? part.right_buffer : nullptr};
      if (method == Method::kPack || method == Method::kSkip) {
        const int64_t width = method == Method::kSkip ? OddLines<S>(part.columns) : width_;
        PackPanels({block.right, b.row_stride, b.column_stride}, b_type_, b_copies_, depth,
                   part.columns, width, part.right_buffer);
        block.right = part.right_buffer;
        block.right_depth_stride = width;
        block.right_column_stride = method == Method::kSkip ? 1 : depth;
      }
      if (method != Method::kSkip) {
        WithLeft(block, part, method == Method::kDots ? kernels_.dots : kernels_.panels);
      } else if constexpr (std::is_same_v<S, float>) {
        const bool finite =
            AllFinite(part.right_buffer, block.right_depth_stride, depth, part.columns);
        WithLeft(block, part, [&](const auto& rows) { MultiplySkippingZeros(rows, finite); });
      }
    }
  }

  // Calls `kernel` on the block, or on its rows in turn as they are turned around.
  template <class Kernel>
  void WithLeft(const GemmBlock<S>& whole, const Part& part, const Kernel& kernel) const {
    if (!packs_left_) return kernel(whole);
    const BlockCopy transpose = BlockCopiesFor(kDataTypeOf<S>).widen_transposed;
    const int64_t step = RoundUp(CeilDiv(whole.rows, CeilDiv(whole.rows, kLeftBlockRows)), 24);
    for (int64_t i = 0; i < whole.rows; i += step) {
      GemmBlock<S> block = whole.Rows(i, std::min(i + step, whole.rows));
      transpose(part.left_buffer, OddLines<S>(depth_step_), block.left, whole.left_depth_stride,
                whole.depth, block.rows);
      block.left = part.left_buffer;
      block.left_row_stride = OddLines<S>(depth_step_);
      block.left_depth_stride = 1;
      kernel(block);
    }
  }

  const Gemm& gemm_;
  DataType b_type_;
  GemmKernels<S> kernels_;
  const BlockCopies& b_copies_;
  int64_t width_;  // of a panel
  Method method_;
  bool packs_left_;
  int64_t depth_step_;
};

// Runs a product whose result is contiguous, adding up its parts in `totals`.
void MultiplyInParts(const Gemm& gemm, DataType b_type, double* totals) {
  const int64_t size = gemm.batch * gemm.m * gemm.n;
  auto* c = static_cast<float*>(gemm.c);
  std::fill_n(totals, size, 0.0);
  Gemm part = gemm;
  for (int64_t k = 0; k < gemm.k; k += part.k) {
    part.k = EvenStep(gemm.k - k, kMaxFloatDepth);
    part.a.data = Advance(gemm.a.data, DataType::kFloat, k * gemm.a.column_stride);
    part.b.data = Advance(gemm.b.data, b_type, k * gemm.b.row_stride);
    BlockedProduct<float>(part, b_type).Run();
    part.bias = nullptr;
    for (int64_t i = 0; i < size; ++i) totals[i] += c[i];
  }
  std::copy_n(totals, size, c);
}

// Runs a product that is 16-bit or very deep by way of float copies of all operands but `b`.
// `shift` is as in RunGemm.
void MultiplyStaged(const Gemm& gemm, const void* shift, Scratch& scratch) {
  const bool is_deep = gemm.k > kMaxFloatDepth;
  const bool is_half = gemm.dtype != DataType::kFloat;
  const int64_t a_count = gemm.a.batch_stride == 0 ? 1 : gemm.batch;
  const int64_t c_size = RoundUp(gemm.batch * gemm.m * gemm.n, 16);
  const int64_t totals_size = is_deep ? c_size : 0;
  const int64_t a_size = is_half ? RoundUp(a_count * gemm.m * gemm.k, 16) : 0;
  auto* c = scratch.Reserve<float>(Device::Cpu(), c_size + 2 * totals_size + a_size + gemm.n);
  auto* totals = reinterpret_cast<double*>(c + c_size);
  float* a = c + c_size + 2 * totals_size;
  float* bias = a + a_size;

  const BlockCopies& copies = BlockCopiesFor(gemm.dtype);
  Gemm staged = gemm;
  staged.c = c;
  staged.c_batch_stride = gemm.m * gemm.n;
  if (is_half) {
    staged.a.data = a;
    staged.a.batch_stride = a_count == 1 ? 0 : gemm.m * gemm.k;
    copies.widen(a, gemm.m * gemm.k, gemm.a.data, gemm.a.batch_stride, a_count, gemm.m * gemm.k);
  }
  if (gemm.bias) copies.widen(bias, 0, gemm.bias, 0, 1, gemm.n);
  if (shift) {
    copies.widen(bias, 0, shift, 0, 1, 1);
    std::fill_n(bias + 1, gemm.n - 1, bias[0]);
  }
  if (gemm.bias || shift) staged.bias = bias;

  const DataType b_type = gemm.dtype;
  if (is_deep) {
    MultiplyInParts(staged, b_type, totals);
  } else {
    BlockedProduct<float>(staged, b_type).Run();
  }
  copies.narrow(gemm.c, gemm.c_batch_stride, c, gemm.m * gemm.n, gemm.batch, gemm.m * gemm.n);
}

template <class S>
void MultiplyDirectly(const Gemm& gemm, const void* shift) {
  BlockedProduct<S>(gemm, gemm.dtype).Run();
  if (!shift) return;
  const S value = *static_cast<const S*>(shift);
  for (int64_t j = 0; j < gemm.n; ++j) static_cast<S*>(gemm.c)[j] += value;
}

void FillWithBias(const Gemm& gemm) {
  const int64_t row_bytes = gemm.n * SizeOf(gemm.dtype);
  for (int64_t item = 0; item < gemm.batch; ++item) {
    char* c = static_cast<char*>(gemm.c) + item * gemm.c_batch_stride * SizeOf(gemm.dtype);
    if (!gemm.bias) std::memset(c, 0, gemm.m * row_bytes);
    for (int64_t i = 0; gemm.bias && i < gemm.m; ++i) {
      std::memcpy(c + i * row_bytes, gemm.bias, row_bytes);
    }
  }
}

}  // namespace

void RunGemm(CPUContext& context, const Gemm& given, Scratch& scratch) {
  if (given.batch == 0 || given.m == 0 || given.n == 0) return;
  if (given.rectify && (given.n == 1 || given.k == 0 || given.k > kMaxFloatDepth)) {
    // The last step of these is not a kernel's.
    Gemm plain = given;
    plain.rectify = false;
    RunGemm(context, plain, scratch);
    return RectifyResult(context, given);
  }
  if (given.k == 0) return FillWithBias(given);

  // Vectors run along rows of the result, so a single column is computed as a row. Its bias then
  // shifts all elements alike.
  Gemm gemm = given;
  const void* shift = nullptr;
  if (gemm.n == 1) {
    std::swap(gemm.m, gemm.n);
    gemm.a = given.b.Transposed();
    gemm.b = given.a.Transposed();
    shift = std::exchange(gemm.bias, nullptr);
  }

  if (gemm.dtype == DataType::kDouble) {
    MultiplyDirectly<double>(gemm, shift);
  } else if (gemm.dtype == DataType::kFloat && gemm.k <= kMaxFloatDepth) {
    MultiplyDirectly<float>(gemm, shift);
  } else {
    MultiplyStaged(gemm, shift, scratch);
  }
}

}  // namespace doppio
