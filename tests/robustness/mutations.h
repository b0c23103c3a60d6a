#pragma once

#include <cstdint>
#include <iterator>
#include <string>
#include <vector>

#include "doppio/core/registry.h"
#include "doppio/proto/doppio.pb.h"
#include "doppio/tests/support/support.h"

// Seeded changes to a call of an operator, most of which are mistakes.
namespace doppio::test {

template <class Range>
decltype(auto) Pick(Random& random, Range& items) {
  return items[random.Int(0, std::ssize(items) - 1)];
}

inline bool OneIn(Random& random, int count) { return random.Int(1, count) == 1; }

// Mostly small, and otherwise at the edge of some integer type.
int64_t OddInteger(Random& random);
// Mostly around the widths of vectors, and otherwise 0 or huge.
int64_t OddSize(Random& random);

// Sets, changes or drops one of the arguments that the schema declares.
void MutateArgument(OperatorDef& op, const Schema& schema, Random& random);

// An operator that reads x0, x1, ..., and their values.
struct Trial {
  OperatorDef op;
  std::vector<Tensor> inputs;
};

std::string ToString(const Trial& trial);

// The operator's benchmark cases, which are valid, or if it has none a guess from its schema.
std::vector<Trial> FirstTrials(const Schema& schema, int64_t size = 1024);

// Changes a count, a type, a shape, an argument or some values. Often it changes all inputs alike,
// so that the operator accepts them and its kernel meets the odd size or type.
void Mutate(Trial& trial, Random& random);

// Empty if that is a message of ours: one short line about the user's mistake. It may quote
// the user's `file`.
std::string FaultOfMessage(const std::string& message, std::string_view file = {});

}  // namespace doppio::test
