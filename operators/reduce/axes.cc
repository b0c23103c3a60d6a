#include "doppio/operators/reduce/axes.h"

#include "doppio/utils/text.h"

namespace doppio {

Dims AxisSet::Collapsed() const {
  Dims shape = shape_;
  for (int d = 0; d < shape.size(); ++d) {
    if (mask_ >> d & 1) shape[d] = 1;
  }
  return shape;
}

Dims AxisSet::Result() const {
  if (keepdims_) return Collapsed();
  Dims shape;
  for (int d = 0; d < shape_.size(); ++d) {
    if (!(mask_ >> d & 1)) shape.push_back(shape_[d]);
  }
  return shape;
}

AxisSet ListedAxes::Of(const Dims& shape) const {
  AxisSet set(shape, keepdims_);
  if (axes_.empty()) return set.Add(0, shape.size());
  for (const int64_t listed : axes_) {
    const int axis = CanonicalAxis(listed, shape.size());
    set.Add(axis, axis + 1);
  }
  return set;
}

BroadcastAxes::BroadcastAxes(const Arguments& args) : axis_(args.Int("axis")) {
  const std::string& letter = args.String("axis_str");
  if (letter.empty()) return;
  const std::string& order = args.String("order");
  DOPPIO_ENFORCE(axis_ == -1, "axis and axis_str cannot both be given");
  DOPPIO_ENFORCE(letter.size() == 1 && order.contains(letter),
                 "axis_str is {}, but must be one letter of order {}", Quote(letter), Quote(order));
  axis_ = order.find(letter);
}

std::optional<Dims> BroadcastAxes::Align(const Dims& shape, const Dims& like) const {
  Dims aligned(shape.size(), 1);
  if (Product(like) == 1) return aligned;
  const int64_t room = shape.size() - like.size(), first = axis_ == -1 ? room : axis_;
  if (first < 0 || first > room) return {};
  for (int d = 0; d < like.size(); ++d) {
    if (like[d] != 1 && like[d] != shape[first + d]) return {};
    aligned[first + d] = like[d];
  }
  return aligned;
}

}  // namespace doppio
