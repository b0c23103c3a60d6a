// The CUDA side of the operators that move or make elements without looking at them.

#include <algorithm>

#include "doppio/core/cuda/launch.cuh"
#include "doppio/core/registry.h"
#include "doppio/operators/shape/backward_ops.h"
#include "doppio/operators/shape/concat.h"
#include "doppio/operators/shape/random_fill.h"
#include "doppio/operators/shape/reshape.h"
#include "doppio/operators/shape/strided.h"
#include "doppio/operators/shape/units.cuh"

namespace doppio {
namespace {

// The pieces travel as kernel arguments, which needs no upload and has room for 4 KiB.
constexpr int kPiecesInLaunch = 128;
constexpr int kRowsOfThread = 4;

// A thread looks up the piece of one column once, and then moves that column of a few rows.
template <class Unit>
struct MoveColumn {
  __device__ void operator()(int64_t task) const {
    const int64_t first_row = Quotient(task, begins[count]);
    const int64_t column = task - first_row * begins[count];
    int piece = 0;
    for (int step = kPiecesInLaunch / 2; step > 0; step /= 2) {
      if (piece + step < count && begins[piece + step] <= column) piece += step;
    }
    const int64_t width = begins[piece + 1] - begins[piece];
    Unit* in_piece = pieces[piece] + (column - begins[piece]);
    Unit* to = joins ? whole + column : in_piece;
    const Unit* from = joins ? in_piece : whole + column;
    // All loads come first, so that they are in flight together.
    Unit units[kRowsOfThread];
#pragma unroll
    for (int i = 0; i < kRowsOfThread; ++i) {
      const int64_t row = first_row + i * row_step;
      if (row < rows) units[i] = from[row * (joins ? width : pitch)];
    }
#pragma unroll
    for (int i = 0; i < kRowsOfThread; ++i) {
      const int64_t row = first_row + i * row_step;
      if (row < rows) to[row * (joins ? pitch : width)] = units[i];
    }
  }

  bool joins;
  int count;
  int64_t rows;
  int64_t row_step;
  int64_t pitch;  // of the whole, in units like the columns
  Unit* whole;    // at the first of these pieces
  Unit* pieces[kPiecesInLaunch];
  int64_t begins[kPiecesInLaunch + 1];
};

template <class Distribution>
struct DrawBlock {
  static constexpr int kValues = 2 * Distribution::kValues;
  using Value = typename Distribution::Value;

  __device__ void operator()(int64_t block) const {
    const RandomStream::Words words = stream.Block(block);
    Packet<Value, kValues> drawn;
    distribution.Draw(words.at[0], words.at[1], drawn.at);
    distribution.Draw(words.at[2], words.at[3], drawn.at + kValues / 2);
    // An output starts an allocation, so it is aligned.
    if ((block + 1) * kValues <= count) {
      reinterpret_cast<Packet<Value, kValues>*>(values)[block] = drawn;
      return;
    }
#pragma unroll
    for (int i = 0; i < kValues; ++i) {
      if (block * kValues + i < count) values[block * kValues + i] = drawn.at[i];
    }
  }

  RandomStream stream;
  Distribution distribution;
  Value* values;
  int64_t count;
};

}  // namespace

void MovePieces(CUDAContext& context, const Partition& partition, Direction direction) {
  std::span<const Partition::Piece> rest = partition.pieces;
  while (!rest.empty()) {
    const auto pieces = rest.first(std::min<size_t>(rest.size(), kPiecesInLaunch));
    rest = rest.subspan(pieces.size());
    char* whole = partition.whole + pieces[0].begin;
    int alignment = CommonAlignment(whole, partition.width);
    for (const auto& piece : pieces)
      alignment = CommonAlignment(alignment, piece.data, piece.width);
    DispatchUnit(alignment, [&]<class Unit>() {
      MoveColumn<Unit> move = {direction == Direction::kJoin,
                               static_cast<int>(pieces.size()),
                               partition.rows,
                               CeilDiv(partition.rows, kRowsOfThread),
                               partition.width / alignment,
                               reinterpret_cast<Unit*>(whole),
                               {},
                               {}};
      for (int i = 0; i < move.count; ++i) {
        move.pieces[i] = reinterpret_cast<Unit*>(pieces[i].data);
        move.begins[i + 1] = move.begins[i] + pieces[i].width / alignment;
      }
      ForEachIndex(context, move.row_step * move.begins[move.count], 0, move);
    });
  }
}

template <class Distribution>
void DrawValues(CUDAContext& context, RandomStream stream, Distribution distribution,
                typename Distribution::Value* values, int64_t count) {
  using Body = DrawBlock<Distribution>;
  ForEachIndex(context, CeilDiv(count, Body::kValues), 0,
               Body{stream, distribution, values, count});
}

namespace {

const Registration kRegistration([](Registry& registry) {
  using Context = CUDAContext;
  for (const char* name : kReshapingOperators) registry.ImplementCuda<PassThroughOp<Context>>(name);
  registry.ImplementCuda<ReshapeOp<Context>>("Reshape");

  registry.ImplementCuda<StridedCopyOp<Context, TransposeLayout>>("Transpose");
  registry.ImplementCuda<StridedCopyOp<Context, SliceLayout>>("Slice");
  registry.ImplementCuda<StridedCopyOp<Context, TileLayout>>("Tile");
  registry.ImplementCuda<StridedCopyOp<Context, ExpandLayout>>("Expand");
  registry.ImplementCuda<SliceGradientOp<Context>>("SliceGradient");
  registry.ImplementCuda<SumOfCopiesOp<Context, TileGradientSum>>("TileGradient");
  registry.ImplementCuda<SumOfCopiesOp<Context, ExpandGradientSum>>("ExpandGradient");

  registry.ImplementCuda<PartitionOp<Context, Direction::kJoin>>("Concat");
  registry.ImplementCuda<PartitionOp<Context, Direction::kSplit>>("Split");
  registry.ImplementCuda<PartitionOp<Context, Direction::kSplit>>("SplitLike");
  registry.ImplementCuda<GatherGradientOp<Context>>("GatherGradient");
  registry.ImplementCuda<FillLikeOp<Context>>("FillLike");

  registry.ImplementCuda<FillOp<Context, ConstantFiller>>("ConstantFill");
  ForEachGivenFill([&]<class T>(const char* name) {
    registry.ImplementCuda<FillOp<Context, GivenFiller<T>>>(name);
  });
  registry.ImplementCuda<RandomFillOp<Context, UniformOf>>("UniformFill");
  registry.ImplementCuda<RandomFillOp<Context, UniformIntsOf>>("UniformIntFill");
  registry.ImplementCuda<RandomFillOp<Context, GaussianOf>>("GaussianFill");
  registry.ImplementCuda<RandomFillOp<Context, XavierOf>>("XavierFill");
  registry.ImplementCuda<RandomFillOp<Context, MsraOf>>("MSRAFill");
});

}  // namespace
}  // namespace doppio
