#include "doppio/operators/segment/reduce_ops.h"

#include "doppio/core/registry.h"
#include "doppio/operators/segment/makers.h"
#include "doppio/operators/segment/quantize_ops.h"

namespace doppio::segment {
namespace {

// An embedding lookup gives float32 for a table of a narrower type, as Caffe2's does.
constexpr bool IsEmbeddingLookup(const Form& form) {
  return form.grouping == Grouping::kLengths && form.has(Role::kIndices);
}

// `limit` is the number of output rows of an unsorted reduction, or -1 if its ids decide.
[[gnu::noinline]] void InferReduction(ShapeContext& shapes, const Form& form, int64_t limit,
                                      bool reads_ids) {
  const int data = form[Role::kData];
  const int segments = form[Role::kSegments];
  DataType dtype = shapes.dtype(data);
  shapes.RequireRank(data, 1, kMaxRank);
  Dims shape = shapes.shape(data);
  if (form.code_bits) {
    shapes.RequireRank(data, 2);
    shape[1] = CheckQuantizedRows(shapes, data, form.code_bits);
    dtype = DataType::kFloat;
  } else if (form.reduction == Reduction::kMean || form.has(Role::kWeights)) {
    shapes.RequireType(data, FloatTypes{});
  } else {
    shapes.RequireType(data, NumberTypes{});
  }
  const int source = form.has(Role::kIndices) ? form[Role::kIndices] : data;
  if (source != data) shapes.RequireRank(source, 1);
  CheckPositions(shapes, form, source, dtype);

  if (form.grouping == Grouping::kLengths) {
    shape[0] = shapes.shape(segments)[0];
  } else if (form.grouping == Grouping::kSortedIds) {
    shape[0] = CountSortedSegments(shapes, segments, /*allow_gaps=*/false, -1);
  } else if (!reads_ids) {
    shape[0] = limit;
  } else {
    const int64_t used = CountUnsortedSegments(shapes, segments, limit);
    shape[0] = limit < 0 ? used : limit;
  }
  shapes.SetOutput(0, IsEmbeddingLookup(form) ? ComputeDataType(dtype) : dtype, shape);
}

int64_t NumSegments(const ShapeContext& shapes) {
  const int64_t count = shapes.args().Int("num_segments");
  DOPPIO_ENFORCE(count >= -1, "num_segments is {}, but must be a count or -1", count);
  return count;
}

template <int kIndex, bool kReadsIds = true>
void InferForm(ShapeContext& shapes) {
  constexpr const Form& kForm = forms::kReductions[kIndex];
  InferReduction(shapes, kForm, kForm.grouping == Grouping::kUnsortedIds ? NumSegments(shapes) : -1,
                 kReadsIds);
}

template <bool kReadsIds>
void InferSparseToDense(ShapeContext& shapes) {
  const int64_t given = shapes.args().Int("output_first_dim");
  DOPPIO_ENFORCE(given >= 0, "output_first_dim is {}, but cannot be negative", given);
  int64_t rows = given > 0 ? given : -1;
  if (shapes.num_inputs() == 3) {
    shapes.RequireRank(2, 1, kMaxRank);
    rows = shapes.shape(2)[0];
    DOPPIO_ENFORCE(given == 0 || given == rows, "output_first_dim is {}, but {} has {} rows", given,
                   shapes.name(2), rows);
  }
  InferReduction(shapes, forms::kSparseToDense, rows, kReadsIds);
}

[[gnu::noinline]] void Describe(Schema& schema, const Form& form) {
  const char* result = form.has(Role::kWeights)             ? "weighted sum"
                       : form.reduction == Reduction::kMean ? "mean"
                       : form.reduction == Reduction::kMax  ? "elementwise maximum"
                                                            : "sum";
  const char* rows = form.code_bits             ? "the dequantized rows that the indices pick"
                     : form.has(Role::kIndices) ? "the rows of data that the indices pick"
                                                : "the rows of data";
  const char* grouping = form.grouping == Grouping::kLengths ? "cut into runs by the lengths"
                         : form.grouping == Grouping::kSortedIds
                             ? "cut into runs of equal segment ids"
                             : "grouped by segment ids in any order";
  form.code_bits ? schema.NoGradient() : schema.Gradient(MakerFor(form));
  DeclareInputs(schema, form,
                form.grouping == Grouping::kLengths ? Residence::kDevice : Residence::kHost)
      .Doc(Format("The {} of each segment of {}, which are {}. An empty segment gives zeros.",
                  result, rows, grouping))
      .Output("output", form.code_bits ? "[segments, width] of float32."
                        : IsEmbeddingLookup(form)
                            ? "[segments, ...] of the data's type; float32 for 16-bit floats."
                            : "[segments, ...] of the data's type.");
}

const Registration kRegistration([](Registry& registry) {
  ForEachForm<std::size(forms::kReductions)>([&]<int kIndex>() {
    const Form& form = forms::kReductions[kIndex];
    Describe(
        registry.Define(form.name, &MakeReduction<CPUContext, kIndex>).Shapes(&InferForm<kIndex>),
        form);
    if constexpr (forms::kReductions[kIndex].grouping == Grouping::kUnsortedIds) {
      DeclareInputs(registry.Define(NameOnDevice(form), nullptr), form, Residence::kDevice)
          .Output("output", "")
          .Internal()
          .Shapes(&InferForm<kIndex, false>);
    }
  });

  registry.Define(forms::kSparseToDense.name, &MakeSparseToDense<CPUContext>)
      .Doc(
          "Adds each row of values to the output row that its index names, starting from zeros. "
          "Rows with the same index add up in a fixed order.")
      .Input("indices", "[N] of int32 or int64.", Residence::kHost)
      .Input("values", "[N, ...] of any floating-point type, int32 or int64.")
      .OptionalInput("model", "A tensor with as many rows as the output. Only that size is read.",
                     Residence::kAnywhere)
      .Output("output", "[rows, ...] of the values' type.")
      .IntArg("output_first_dim", 0,
              "The number of output rows; 0 for the model's, or else the largest index plus 1.")
      .Shapes(&InferSparseToDense<true>)
      .Gradient(GradientBy("Gather", "dy0 x0", "dx1"));

  registry.Define(NameOnDevice(forms::kSparseToDense), nullptr)
      .Input("indices", "")
      .Input("values", "")
      .OptionalInput("model", "", Residence::kAnywhere)
      .Output("output", "")
      .IntArg("output_first_dim", 0, "")
      .Internal()
      .Shapes(&InferSparseToDense<false>);
});

}  // namespace
}  // namespace doppio::segment
