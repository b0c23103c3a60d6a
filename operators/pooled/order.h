#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "doppio/core/graph.h"

// Where the columns of pooled embeddings end up when they are joined and permuted.
namespace doppio {

// Columns that are neighbours in the input and stay so in the output.
struct ColumnRun {
  int64_t from;
  int64_t size;
};

// Which input features make up the output of PermutePooledEmbs. Its shape function must have passed
// the lists or the arguments.
class FeatureOrder {
 public:
  explicit FeatureOrder(const Arguments& args);

  // Each gives the output row as runs of the input row.
  void FindRuns(std::vector<ColumnRun>& runs) const;
  static void FindRuns(const Tensor& offsets, const Tensor& permute, std::vector<ColumnRun>& runs);

  // The sum of the argument `dims`.
  int64_t width() const { return offsets_.back(); }

 private:
  std::vector<int64_t> offsets_;
  std::span<const int64_t> permute_;
};

// As much of a run as lies in one of the parts that were joined.
struct Stretch {
  friend bool operator==(const Stretch&, const Stretch&) = default;

  int part;
  int64_t from;  // in the part
  int64_t size;
  int64_t to;  // in the output
};

// Appends the stretches of `runs`. Part `first_part + i` has the columns from begins[i] to
// begins[i + 1].
void CutRuns(std::span<const ColumnRun> runs, std::span<const int64_t> begins, int first_part,
             std::vector<Stretch>& stretches);

// What an operator does to matrices: it puts their rows side by side, and may keep them apart in a
// new middle axis.
enum class Joining { kNone, kColumns, kStack };
Joining JoiningOf(const Graph& graph, int op);

// Whether `op` permutes the features that `join` has merged, on its device, and is their only use.
bool PermutesJoined(const Graph& graph, int join, int op);

// The runs of a permuting operator, if its order is valid, has no duplicates and never changes.
std::optional<std::vector<ColumnRun>> ConstantRuns(const Graph& graph, int op);

}  // namespace doppio
