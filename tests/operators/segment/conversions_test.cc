#include <algorithm>
#include <cmath>
#include <limits>

#include "doppio/tests/support/support.h"

namespace doppio::test {
namespace {

using enum DataType;

DOPPIO_DEVICE_SUITE(SegmentConversions);

Tensor Vector(const std::vector<double>& values, DataType dtype = kInt32) {
  return MakeTensor(dtype, {std::ssize(values)}, values);
}

TEST_P(SegmentConversions, FollowNewLengthsOfTheSameShape) {
  Random random(1);
  OpRunner to_ids(device(), "LengthsToSegmentIds");
  OpRunner to_places(device(), "LengthsRangeFill");
  OpRunner to_ranges(device(), "LengthsToRanges");
  OpRunner to_lengths(device(), "SegmentIdsToLengths");
  for (const int64_t segments : {0, 9, 9, 2048, 8200}) {
    const DataType dtype = random.Int(0, 1) ? kInt32 : kInt64;
    const Tensor input = random.Uniform(dtype, {segments}, 0, segments < 100 ? 40 : 2);
    const std::vector<double> lengths = Values(input);
    std::vector<double> ids, places, ranges;
    for (int64_t s = 0; s < segments; ++s) {
      ranges.insert(ranges.end(), {1.0 * ids.size(), lengths[s]});
      for (int i = 0; i < lengths[s]; ++i) {
        ids.push_back(s);
        places.push_back(i);
      }
    }
    EXPECT_TRUE(Close(to_ids.Run({input})[0], Vector(ids)));
    EXPECT_TRUE(Close(to_places.Run({input})[0], Vector(places)));
    EXPECT_TRUE(Close(to_ranges.Run({input})[0], MakeTensor(kInt32, {segments, 2}, ranges)));
    EXPECT_TRUE(Close(to_lengths.Run({Vector(ids, dtype), input})[0], Vector(lengths)));
  }
}

TEST_P(SegmentConversions, TheLastIdNamesTheLastSegment) {
  OpRunner op(device(), "SegmentIdsToLengths");
  EXPECT_TRUE(Close(op.Run({Vector({1, 1, 3})})[0], Vector({0, 2, 0, 1})));
  EXPECT_TRUE(Close(op.Run({Vector({0, 1, 1})})[0], Vector({1, 2})));
}

TEST_P(SegmentConversions, RefuseWhatDescribesNoSegments) {
  const auto refuses = [&](const char* type, const std::vector<Tensor>& inputs, const char* text) {
    return Refuses([&] { RunOp(device(), type, inputs); }, text);
  };
  EXPECT_TRUE(refuses("LengthsToSegmentIds", {Vector({1, -2})}, "has -2 at position 1"));
  EXPECT_TRUE(refuses("LengthsToRanges", {Vector({1, -2})}, "has -2 at position 1"));
  EXPECT_TRUE(refuses("LengthsToRanges", {Vector({2e9, 2e9})}, "adds up to 4000000000"));
  // Four lengths are read at a time, and added up in 32 bits.
  EXPECT_TRUE(refuses("LengthsToRanges", {Vector({1, 2, -3, 4, 5})}, "has -3 at position 2"));
  EXPECT_TRUE(refuses("LengthsToRanges", {Vector({0, 0x1p32, 0, 0}, kInt64)}, "to 4294967296"));
  EXPECT_TRUE(refuses("LengthsToRanges", {Vector({2e9, 2e9, 2e9, 0})}, "to 6000000000"));
  EXPECT_TRUE(refuses("LengthsToRanges", {Vector(std::vector(12, 5e8))}, "to 6000000000"));
  EXPECT_TRUE(refuses("LengthsRangeFill", {Vector({2e9, 2e9})}, "int32 output"));
  EXPECT_TRUE(refuses("SegmentIdsToLengths", {Vector({1, 0})}, "must be sorted"));
  EXPECT_TRUE(refuses("SegmentIdsToLengths", {Vector({0, 2}), Vector({0, 0})}, "has 2 rows"));
  EXPECT_TRUE(refuses("FloatToFused4BitRowwiseQuantized", {Vector({1, 2, 3}, kFloat)}, "even"));
  EXPECT_TRUE(refuses("Fused8BitRowwiseQuantizedToFloat", {Vector({1, 2}, kUInt8)}, "8 bytes"));
}

TEST_P(SegmentConversions, QuantizedRowsHaveCaffe2sLayout) {
  // The trailers are the little-endian scale 1 and bias 2.
  const Tensor eight = Vector({0, 255, 7, 0, 0, 0x80, 0x3f, 0, 0, 0, 0x40}, kUInt8);
  const Tensor four = Vector({0xf0, 0x27, 0, 0x3c, 0, 0x40}, kUInt8);
  EXPECT_TRUE(Close(
      RunOp(device(), "FloatToFused8BitRowwiseQuantized", {Vector({2, 257, 9.2}, kFloat)}), eight));
  EXPECT_TRUE(Close(
      RunOp(device(), "FloatToFused4BitRowwiseQuantized", {Vector({2, 17, 9.2, 4.5}, kFloat)}),
      four));
  EXPECT_TRUE(Close(RunOp(device(), "Fused8BitRowwiseQuantizedToFloat", {eight}),
                    Vector({2, 257, 9}, kFloat)));
  EXPECT_TRUE(Close(RunOp(device(), "Fused4BitRowwiseQuantizedToFloat", {four}),
                    Vector({2, 17, 9, 4}, kFloat)));
}

TEST_P(SegmentConversions, QuantizingMovesAValueByHalfAStepAtMost) {
  Random random(2);
  for (const int bits : {8, 4}) {
    const std::string quantize = Format("FloatToFused{}BitRowwiseQuantized", bits);
    const std::string restore = Format("Fused{}BitRowwiseQuantizedToFloat", bits);
    for (const int64_t bytes : {0, 1, 3, 4, 7, 8, 9, 16, 17, 50, 600}) {
      const Tensor values = random.Uniform(kFloat, {2, 5, bytes * 8 / bits});
      const Tensor on_cpu = RunOp({}, quantize, {values});
      ForEachInstructionSet(device(), [&] {
        const Tensor table = RunOp(device(), quantize, {values});
        EXPECT_TRUE(Close(table, on_cpu)) << bits << " " << bytes;
        EXPECT_TRUE(Close(RunOp(device(), restore, {table}), values, 1.01 / ((1 << bits) - 1)));
      });
    }
    std::vector<double> row(20, 0.5);
    EXPECT_EQ(Values(RunOp(device(), restore, {RunOp(device(), quantize, {Vector(row, kFloat)})})),
              row);
    row[3] = std::numeric_limits<double>::quiet_NaN();
    const Tensor table = RunOp(device(), quantize, {Vector(row, kFloat)});
    EXPECT_TRUE(std::isnan(Values(RunOp(device(), restore, {table}))[3]));
  }
}

TEST_P(SegmentConversions, UniqueSortsAndRemaps) {
  Random random(3);
  OpRunner op(device(), "Unique", "", 2);
  for (const DataType dtype : {kInt32, kInt64}) {
    for (const int64_t size : {0, 1, 30, 200, 3000}) {
      for (const double bound : {0.0, 20.0, dtype == kInt32 ? 2e9 : 4e15}) {
        const Tensor input = random.Uniform(dtype, {size}, -bound, bound);
        std::vector<double> want = Values(input);
        std::ranges::sort(want);
        want.erase(std::unique(want.begin(), want.end()), want.end());
        std::vector<double> remapping = Values(input);
        for (double& value : remapping)
          value = std::ranges::lower_bound(want, value) - want.begin();
        const std::vector<Tensor> got = op.Run({input});
        EXPECT_TRUE(Close(got[0], Vector(want, dtype)));
        EXPECT_TRUE(Close(got[1], Vector(remapping)));
      }
    }
  }
  std::vector<int64_t> extremes(100, INT64_MAX);
  extremes[50] = INT64_MIN;
  const Tensor got = RunOp(device(), "Unique", {Tensor::From<int64_t>({100}, extremes)});
  EXPECT_TRUE(std::ranges::equal(got.values<int64_t>(), std::vector{INT64_MIN, INT64_MAX}));
}

}  // namespace
}  // namespace doppio::test
