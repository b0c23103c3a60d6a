#pragma once

#include <optional>

#include "doppio/core/copy.h"
#include "doppio/core/operator.h"
#include "doppio/core/schema.h"
#include "doppio/operators/shape/common.h"

namespace doppio {

// Declares the first input, the output and the arguments that tell a fill its shape.
Schema& FillSchema(Schema& schema, const char* output_doc);

// Checks those, and sets the output. Returns its shape, unless only the run can tell.
std::optional<Dims> SetFillOutput(ShapeContext& shapes, DataType dtype);

// Sizes an output that SetFillOutput left to the run.
void SizeFillOutput(const Arguments& args, const Operands& io, DataType dtype, Device device);

// Looks after the shape of a fill. The Filler is made from the arguments, and has dtype(io),
// Plan(io) and Run(io, context).
//
// Mostly only the first input's shape is read, so the schema leaves it on its device. With
// input_as_shape its values are therefore unknown until the run, which sizes the output.
template <class Context, class Filler>
class FillOp final : public Operator<Context> {
 public:
  explicit FillOp(const Arguments& args)
      : args_(args), input_as_shape_(args.Bool("input_as_shape")), filler_(args) {}

  void Plan(const Operands&, Context&) override { planned_shape_.reset(); }

  void Run(const Operands& io, Context& context) override {
    if (input_as_shape_) SizeFillOutput(args_, io, filler_.dtype(io), context.device());
    const Tensor& output = io.output(0);
    if (planned_shape_ != output.shape()) {
      planned_shape_.reset();
      filler_.Plan(io);
      planned_shape_ = output.shape();
    }
    if (output.numel() > 0) filler_.Run(io, context);
  }

 private:
  const Arguments& args_;
  bool input_as_shape_;
  Filler filler_;
  std::optional<Dims> planned_shape_;
};

class ConstantFiller {
 public:
  explicit ConstantFiller(const Arguments& args) : args_(args) {}

  DataType dtype(const Operands& io) const;
  void Plan(const Operands& io);
  void Run(const Operands&, DeviceContext&) const { CopyElements(iter_); }

 private:
  const Arguments& args_;
  Tensor value_;
  TensorIterator iter_;
};

// GivenTensorFill, whose `dtype` names its type, or a form of it for one type.
template <class T = void>
class GivenFiller {
 public:
  explicit GivenFiller(const Arguments& args) : args_(args) {}

  static DataType TypeOf(const Arguments& args) {
    if constexpr (std::is_void_v<T>) {
      return DataTypeFromProto(args.Int("dtype"));
    } else {
      return kDataTypeOf<T>;
    }
  }

  DataType dtype(const Operands&) const { return TypeOf(args_); }
  void Plan(const Operands& io);
  void Run(const Operands& io, DeviceContext& context) const {
    CopyBytes(io.output(0).raw_mutable_data(), context.device(), values_.raw_data(),
              values_.device(), {values_.nbytes()});
  }

 private:
  const Arguments& args_;
  Tensor values_;
};

// The argument `values` in the output's type and on its device. Fails unless they fill it.
Tensor GivenValues(const Arguments& args, const Tensor& output);

template <class T>
void GivenFiller<T>::Plan(const Operands& io) {
  const Tensor& output = io.output(0);
  if (!values_.defined() || values_.numel() != output.numel()) values_ = GivenValues(args_, output);
}

// Calls visit.operator()<T>(name) for each GivenFiller<T>.
template <class Visitor>
void ForEachGivenFill(const Visitor& visit) {
  visit.template operator()<void>("GivenTensorFill");
  visit.template operator()<double>("GivenTensorDoubleFill");
  visit.template operator()<bool>("GivenTensorBoolFill");
  visit.template operator()<int16_t>("GivenTensorInt16Fill");
  visit.template operator()<int32_t>("GivenTensorIntFill");
  visit.template operator()<int64_t>("GivenTensorInt64Fill");
}

}  // namespace doppio
