// The operators that deal the rows of a batch out to the ranks.

#include <numeric>

#include "doppio/operators/collective/exchange.h"

namespace doppio::collective {
namespace {

// A net that states its rank can be checked and drawn without starting MPI.
int64_t RankOf(const Arguments& args) {
  return args.Has("rank") ? args.Int("rank") : JoinWorld().rank();
}
int64_t RanksOf(const Arguments& args) {
  return args.Has("ranks") ? args.Int("ranks") : JoinWorld().size();
}

void RequirePlace(int64_t rank, int64_t ranks) {
  const World& world = JoinWorld();
  DOPPIO_ENFORCE(rank == world.rank() && ranks == world.size(),
                 "it is written for rank {} of {}, but runs on rank {} of {}", rank, ranks,
                 world.rank(), world.size());
}

int64_t CheckedRank(const Arguments& args, int64_t ranks) {
  const int64_t rank = RankOf(args);
  DOPPIO_ENFORCE(rank >= 0 && rank < ranks, "it is written for {} ranks, so not for rank {}", ranks,
                 rank);
  return rank;
}

struct LocalRows {
  void Run(const Arguments& args, const Operands& io) {
    RequirePlace(RankOf(args), RanksOf(args));
    const Tensor& input = io.input(0);
    Tensor& output = io.output(0);
    if (output.numel() == 0) return;
    const int64_t skipped =
        FirstRow(input.size(0), RankOf(args), RanksOf(args)) * (input.nbytes() / input.size(0));
    CopyBytes(output.raw_mutable_data(), output.device(),
              static_cast<const char*>(input.raw_data()) + skipped, input.device(),
              {output.nbytes()});
  }
};

// Between one rank's columns of all rows, and all columns of one rank's rows. On the wire, the
// latter is a block of columns after another.
class Transposition {
 protected:
  void Count(World::Counts rows, std::span<const int64_t> widths) {
    const int rank = JoinWorld().rank();
    of_columns_.clear();
    of_rows_.clear();
    for (size_t r = 0; r < widths.size(); ++r) {
      of_columns_.push_back(rows[r] * widths[rank]);
      of_rows_.push_back(rows[rank] * widths[r]);
    }
  }

  // Calls copy(offset in the matrix, offset in the blocks, bytes of a row) for each block.
  static void ForEachBlock(const Tensor& matrix, std::span<const int64_t> widths,
                           FunctionRef<void(int64_t, int64_t, int64_t)> copy) {
    int64_t offset = 0;
    for (const int64_t width : widths) {
      const int64_t bytes = width * matrix.element_size();
      if (bytes > 0 && matrix.size(0) > 0) copy(offset, offset * matrix.size(0), bytes);
      offset += bytes;
    }
  }

  HostBuffer columns_;
  HostBuffer blocks_;
  std::vector<int64_t> of_columns_;
  std::vector<int64_t> of_rows_;
};

class Alltoall : Transposition {
 public:
  void Run(const Arguments& args, const Operands& io) {
    const std::span<const int64_t> widths = args.Ints("widths");
    Meet({"Alltoall", io, widths, 1});
    RequirePlace(RankOf(args), widths.size());
    const Tensor& input = io.input(0);
    Tensor& output = io.output(0);
    rows_.resize(widths.size());
    for (size_t r = 0; r < rows_.size(); ++r) rows_[r] = RowsOf(input.size(0), r, rows_.size());
    Count(rows_, widths);
    char* blocks = blocks_.Reserve(output.device(), output.nbytes());
    JoinWorld().Alltoall(columns_.Read(input), of_columns_, blocks, of_rows_, input.dtype());
    char* matrix = static_cast<char*>(output.raw_mutable_data());
    ForEachBlock(output, widths, [&](int64_t in_matrix, int64_t in_blocks, int64_t bytes) {
      CopyBytes(matrix + in_matrix, output.device(), blocks + in_blocks, Device::Cpu(),
                {bytes, output.size(0), output.size(1) * output.element_size(), bytes});
    });
  }

 private:
  std::vector<int64_t> rows_;
};

class AlltoallGradient : Transposition {
 public:
  void Run(const Arguments& args, const Operands& io) {
    const std::span<const int64_t> widths = args.Ints("widths");
    const Tensor& input = io.input(0);
    const World::Counts rows = Meet({"AlltoallGradient", io, widths, 0}, input.size(0));
    World& world = JoinWorld();
    RequirePlace(world.rank(), widths.size());
    Count(rows, widths);
    io.output(0).Resize(input.dtype(),
                        {std::reduce(rows.begin(), rows.end()), widths[world.rank()]},
                        input.device());
    char* blocks = blocks_.Reserve(input.device(), input.nbytes());
    const char* matrix = static_cast<const char*>(input.raw_data());
    ForEachBlock(input, widths, [&](int64_t in_matrix, int64_t in_blocks, int64_t bytes) {
      CopyBytes(blocks + in_blocks, Device::Cpu(), matrix + in_matrix, input.device(),
                {bytes, input.size(0), bytes, input.size(1) * input.element_size()});
    });
    columns_.Write(io.output(0), [&](char* to) {
      world.Alltoall(blocks, of_rows_, to, of_columns_, input.dtype());
    });
  }
};

int64_t TotalWidth(const ShapeContext& c) {
  c.RequireRank(0, 2);
  int64_t total = 0;
  for (const int64_t width : c.args().Ints("widths"))
    total =
        Product(Dims{total + Product(Dims{width})});  // which refuses one that is negative or huge
  return total;
}

void LocalRowsShapes(ShapeContext& c) {
  c.RequireRank(0, 1, kMaxRank);
  const int64_t ranks = RanksOf(c.args());
  Dims shape = c.shape(0);
  shape[0] = RowsOf(shape[0], CheckedRank(c.args(), ranks), ranks);
  c.SetOutput(0, c.dtype(0), shape);
}

void AlltoallShapes(ShapeContext& c) {
  const std::span<const int64_t> widths = c.args().Ints("widths");
  const int64_t total = TotalWidth(c), rank = CheckedRank(c.args(), widths.size());
  DOPPIO_ENFORCE(c.shape(0)[1] == widths[rank], "{} is {}, but the width of rank {} is {}",
                 c.name(0), c.shape(0), rank, widths[rank]);
  c.SetOutput(0, c.dtype(0), {RowsOf(c.shape(0)[0], rank, widths.size()), total});
}

void AlltoallGradientShapes(ShapeContext& c) {
  const int64_t total = TotalWidth(c);
  DOPPIO_ENFORCE(c.shape(0)[1] == total, "{} is {}, but the widths add up to {}", c.name(0),
                 c.shape(0), total);
  c.SetOutputSizedByRun(0, c.dtype(0));
}

const Registration kRegistration([](Registry& registry) {
  const char* const rank = "The rank that must run it. With this, its shape is known without MPI.";
  const char* const widths = "The number of columns that each rank has.";

  registry.ImplementCuda<ExchangeOp<CUDAContext, LocalRows>>("LocalRows");
  registry.Define<ExchangeOp<CPUContext, LocalRows>>("LocalRows")
      .Doc(
          "Takes this rank's share of a batch that every rank has. The shares follow each other, "
          "and if they cannot be equal, the first ones have a row more.")
      .Input("input", "[rows, ...] of any type.")
      .Output("output", "This rank's rows.")
      .OptionalArg("rank", ArgType::kInt, rank)
      .OptionalArg("ranks", ArgType::kInt, "The number of ranks, likewise.")
      .NoGradient()
      .Shapes(LocalRowsShapes);

  DefineExchange<Alltoall>(registry, "Alltoall")
      .Doc(
          "Trades this rank's pooled embeddings of the whole batch for all ranks' embeddings of "
          "its share of the batch, which is that of LocalRows. The features arrive in the order of "
          "their ranks, and PermutePooledEmbs puts them back.")
      .Input("pooled", "[batch, this rank's width] of any type.")
      .Output("output", "[this rank's rows, sum of widths].")
      .RequiredArg("widths", ArgType::kInts, widths)
      .OptionalArg("rank", ArgType::kInt, rank)
      .Gradient(GradientBy("AlltoallGradient", "dy0"))
      .Shapes(AlltoallShapes);

  DefineExchange<AlltoallGradient>(registry, "AlltoallGradient")
      .Doc("The gradient of Alltoall, which is its inverse.")
      .Input("gradient", "[this rank's rows, sum of widths].")
      .Output("gradient", "[batch, this rank's width].")
      .RequiredArg("widths", ArgType::kInts, widths)
      .NoGradient()
      .Shapes(AlltoallGradientShapes);
});

}  // namespace
}  // namespace doppio::collective
