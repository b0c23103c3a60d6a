// The collectives after which every rank has the same tensor, and their gradients. A gradient is
// that of the sum of all ranks' losses.

#include <numeric>

#include "doppio/operators/collective/exchange.h"

namespace doppio::collective {
namespace {

using Summable = TypeList<int32_t, int64_t, Half, BFloat16, float, double>;

// Adds up tensors over the ranks, as one message.
class Bucket {
 public:
  // Returns the sums of the inputs, one after the other.
  const char* Sum(const Operands& io, Device device) {
    const DataType dtype = io.input(0).dtype();
    int64_t count = 0;
    for (int i = 0; i < io.num_inputs(); ++i) count += io.input(i).numel();
    char* const bucket = buffer_.Reserve(device, count * SizeOf(dtype));
    char* to = bucket;
    for (int i = 0; i < io.num_inputs(); ++i) {
      const Tensor& input = io.input(i);
      CopyBytes(to, Device::Cpu(), input.raw_data(), device, {input.nbytes()});
      to += input.nbytes();
    }
    Dispatch(Summable{}, dtype, [&]<class T>() {
      if constexpr (kIsHalf<T>) {
        T* narrow = reinterpret_cast<T*>(bucket);
        float* wide = wide_.Reserve<float>(Device::Cpu(), count);
        std::transform(narrow, narrow + count, wide, Convert<float, T>);
        JoinWorld().Allreduce(wide, DataType::kFloat, count);
        std::transform(wide, wide + count, narrow, Convert<T, float>);
      } else {
        JoinWorld().Allreduce(bucket, dtype, count);
      }
    });
    return bucket;
  }

 private:
  HostBuffer buffer_;
  Scratch wide_;
};

// Returns what follows the tensor's bytes.
const char* Deliver(const char* from, Tensor& to) {
  CopyBytes(to.raw_mutable_data(), to.device(), from, Device::Cpu(), {to.nbytes()});
  return from + to.nbytes();
}

int MeetAtRoot(const char* type, const Arguments& args, const Operands& io) {
  Meet({type, io, args.Ints("root")});
  const int64_t root = args.Int("root");
  DOPPIO_ENFORCE(root >= 0 && root < JoinWorld().size(), "root is {}, but the last rank is {}",
                 root, JoinWorld().size() - 1);
  return root;
}

struct Allreduce {
  void Run(const Arguments&, const Operands& io) {
    Meet({"Allreduce", io});
    const char* sums = bucket.Sum(io, io.input(0).device());
    for (int i = 0; i < io.num_outputs(); ++i) sums = Deliver(sums, io.output(i));
  }

  Bucket bucket;
};

struct Broadcast {
  void Run(const Arguments& args, const Operands& io) {
    const int root = MeetAtRoot("Broadcast", args, io);
    const Tensor& input = io.input(0);
    buffer.Write(io.output(0), [&](char* values) {
      if (JoinWorld().rank() == root)
        CopyBytes(values, Device::Cpu(), input.raw_data(), input.device(), {input.nbytes()});
      JoinWorld().Broadcast(values, input.dtype(), input.numel(), root);
    });
  }

  HostBuffer buffer;
};

struct BroadcastGradient {
  void Run(const Arguments& args, const Operands& io) {
    const int root = MeetAtRoot("BroadcastGradient", args, io);
    Tensor& output = io.output(0);
    const char* sum = bucket.Sum(io, output.device());
    if (JoinWorld().rank() == root) {
      Deliver(sum, output);
    } else {
      ZeroBytes(output.raw_mutable_data(), output.device(), output.nbytes());
    }
  }

  Bucket bucket;
};

struct Allgather {
  void Run(const Arguments&, const Operands& io) {
    const Tensor& input = io.input(0);
    const World::Counts rows = Meet({.type = "Allgather", .io = io, .free_axis = 0}, input.size(0));
    Dims shape = input.shape();
    shape[0] = std::reduce(rows.begin(), rows.end());
    io.output(0).Resize(input.dtype(), shape, input.device());
    counts.assign(rows.begin(), rows.end());
    for (int64_t& count : counts) count *= Product(shape, 1, shape.size());
    const char* from = sent.Read(input);
    received.Write(io.output(0),
                   [&](char* to) { JoinWorld().Allgather(from, to, input.dtype(), counts); });
  }

  HostBuffer sent;
  HostBuffer received;
  std::vector<int64_t> counts;
};

struct AllgatherGradient {
  void Run(const Arguments&, const Operands& io) {
    const Operands summed = io.first_inputs(1);
    const Tensor& gradient = io.input(0);
    const World::Counts rows = Meet({"AllgatherGradient", summed}, io.input(1).size(0));
    const int64_t total = std::reduce(rows.begin(), rows.end());
    DOPPIO_ENFORCE(total == gradient.size(0), "the gradient has {} rows, but the ranks gave {}",
                   gradient.size(0), total);
    const int64_t first = std::reduce(rows.begin(), rows.begin() + JoinWorld().rank());
    const int64_t row = Product(gradient.shape(), 1, gradient.rank()) * gradient.element_size();
    Deliver(bucket.Sum(summed, gradient.device()) + first * row, io.output(0));
  }

  Bucket bucket;
};

void SumShapes(ShapeContext& c) {
  DOPPIO_ENFORCE(c.num_inputs() == c.num_outputs(),
                 "it has {} inputs, and needs as many outputs, not {}", c.num_inputs(),
                 c.num_outputs());
  c.RequireType(0, Summable{});
  for (int i = 0; i < c.num_inputs(); ++i) {
    c.RequireSameType(i, 0);
    c.SetOutput(i, c.dtype(i), c.shape(i));
  }
}

void AllgatherGradientShapes(ShapeContext& c) {
  c.RequireType(0, FloatTypes{});
  for (const int i : {0, 1}) c.RequireRank(i, 1, kMaxRank);
  c.RequireShape(0, Dims{c.shape(0)[0]} + c.shape(1).slice(1), 1);
  c.SetOutput(0, c.dtype(0), c.shape(1));
}

void AllreduceGradient(GradientBuilder& g) {
  GradientBuilder::Values parts(g.num_outputs());
  for (int i = 0; i < g.num_outputs(); ++i) parts[i] = g.DY(i);
  const GradientBuilder::Values sums = g.Emit("Allreduce", parts, parts.size());
  for (int i = 0; i < g.num_outputs(); ++i) g.SetDX(i, sums[i]);
}

const Registration kRegistration([](Registry& registry) {
  DefineExchange<Allreduce>(registry, "Allreduce")
      .Doc("Adds up each tensor over all ranks. They travel together, as one message.")
      .Input("input",
             "Tensors of one floating-point type, int32 or int64, shaped alike on all ranks.")
      .RepeatInputs()
      .Output("sum", "The sum of the input at the same position.")
      .RepeatOutputs()
      .InPlaceAny()
      .Gradient(AllreduceGradient)
      .Shapes(SumShapes);

  const char* const root = "The rank that sends.";
  DefineExchange<Broadcast>(registry, "Broadcast")
      .Doc("Gives all ranks the tensor of one.")
      .Input("input", "A tensor of any type, shaped alike on all ranks. Only the root's is read.")
      .Output("output", "The root's input.")
      .IntArg("root", 0, root)
      .InPlace(0, 0)
      .Gradient(GradientBy("BroadcastGradient", "dy0"))
      .Shapes([](ShapeContext& c) { c.SetOutput(0, c.dtype(0), c.shape(0)); });

  DefineExchange<BroadcastGradient>(registry, "BroadcastGradient")
      .Doc("The gradient of Broadcast.")
      .Input("gradient", "That of its output.")
      .Output("gradient", "The sum over all ranks on the root, and zeros on the others.")
      .IntArg("root", 0, root)
      .NoGradient()
      .Shapes(SumShapes);

  DefineExchange<Allgather>(registry, "Allgather")
      .Doc("Gives all ranks the rows of all ranks.")
      .Input("input", "[rows, ...] of any type. Only the number of rows may differ among ranks.")
      .Output("output", "The ranks' inputs, one after the other.")
      .Gradient(GradientBy("AllgatherGradient", "dy0 x0"))
      .Shapes([](ShapeContext& c) {
        c.RequireRank(0, 1, kMaxRank);
        c.SetOutputSizedByRun(0, c.dtype(0));
      });

  DefineExchange<AllgatherGradient>(registry, "AllgatherGradient")
      .Doc("The gradient of Allgather.")
      .Input("gradient", "That of its output.")
      .Input("input", "Its input. Only the shape is read.", Residence::kAnywhere)
      .Output("gradient", "This rank's rows of the sum over all ranks.")
      .NoGradient()
      .Shapes(AllgatherGradientShapes);
});

}  // namespace
}  // namespace doppio::collective
