#include "doppio/operators/elementwise/broadcast.h"

#include <algorithm>

#include "doppio/utils/text.h"

namespace doppio {

Schema& BroadcastRule::DeclareArguments(Schema& schema) {
  return schema
      .BoolArg("broadcast", false,
               "Without it, shapes broadcast as in NumPy. With it, the result has the shape of a, "
               "and b is one value or matches a run of a's dimensions, leading and trailing 1s "
               "aside.")
      .IntArg("axis", -1, "With `broadcast`, where that run starts; -1 makes it end with a.")
      .StringArg("axis_str", "", "The same as a letter of `order`, such as \"C\".")
      .StringArg("order", "NCHW", "The letters that name a's dimensions, for `axis_str`.")
      .BoolArg("allow_broadcast_fastpath", false, "A hint to Caffe2, with no effect.");
}

BroadcastRule::BroadcastRule(const Arguments& args)
    : legacy_(args.Bool("broadcast")), axis_(args.Int("axis")) {
  const std::string& letter = args.String("axis_str");
  DOPPIO_ENFORCE(legacy_ || (axis_ == -1 && letter.empty()),
                 "an axis is given, which needs the argument \"broadcast\" to be 1");
  if (letter.empty()) return;
  DOPPIO_ENFORCE(axis_ == -1, "the arguments \"axis\" and \"axis_str\" are both given; give one");
  const std::string& order = args.String("order");
  DOPPIO_ENFORCE(letter.size() == 1 && order.contains(letter),
                 "the argument \"axis_str\" is {}, but must be one letter of {}", Quote(letter),
                 Quote(order));
  axis_ = order.find(letter);
}

Dims BroadcastRule::ResultShape(const ShapeContext& shapes, int a, int b) const {
  const Dims& first = shapes.shape(a);
  const Dims& second = shapes.shape(b);
  if (!legacy_) {
    for (int i = 1; i <= std::min(first.size(), second.size()); ++i) {
      const int64_t m = first[first.size() - i], n = second[second.size() - i];
      DOPPIO_ENFORCE(m == n || m == 1 || n == 1, "{} is {} and {} is {}, which do not broadcast",
                     shapes.name(a), first, shapes.name(b), second);
    }
    return BroadcastShapes(first, second);
  }
  if (shapes.numel(b) == 1) return first;
  const int room = first.size() - second.size();
  const int64_t axis = axis_ == -1 ? room : axis_;
  int begin = 0, end = second.size();
  while (second[begin] == 1) ++begin;
  while (second[end - 1] == 1) --end;
  DOPPIO_ENFORCE(axis >= 0 && axis <= room &&
                     second.slice(begin, end) == first.slice(axis + begin, axis + end),
                 "{} is {}, but {} is {} and needs one value or its own sizes {}", shapes.name(b),
                 second, shapes.name(a), first,
                 axis_ == -1 ? "up to the last axis" : Format("from axis {} on", axis_));
  return first;
}

Dims BroadcastRule::Align(const Dims& a, const Dims& b) const {
  if (!legacy_) return b;
  if (Product(b) == 1) return {};
  return axis_ == -1 ? b : b + Dims(a.size() - axis_ - b.size(), 1);
}

}  // namespace doppio
