#include "doppio/operators/collective/exchange.h"

#include "doppio/utils/text.h"

namespace doppio::collective {
namespace {

std::string Describe(const Call& call) {
  constexpr int kMostShown = 8;
  std::string text = Format("at {}", call.type);
  for (size_t i = 0; i < call.settings.size(); ++i) {
    text += Format("{}{}{}", i ? ", " : " (", call.settings[i],
                   i + 1 == call.settings.size() ? ")" : "");
  }
  const int count = call.io.num_inputs();
  for (int i = 0; i < std::min(count, kMostShown); ++i) {
    text += Format("{} {} into {}", i ? "," : " of", call.io.input(i).type(),
                   Quote(call.io.output_name(i)));
  }
  return count > kMostShown ? Format("{} and {} more", text, count - kMostShown) : text;
}

}  // namespace

char* HostBuffer::Reserve(Device served, int64_t bytes) {
  // The copy that took the last contents to the GPU may still be queued.
  if (!served.is_cpu()) Synchronize(served);
  if (bytes > capacity_) {
    const int64_t capacity = std::max<int64_t>({bytes, capacity_ + capacity_ / 2, 1});
    *this = {};
    memory_ = served.is_cpu() ? Allocate(served, capacity) : AllocatePinned(capacity);
    capacity_ = capacity;
  }
  return static_cast<char*>(memory_.get());
}

const char* HostBuffer::Read(const Tensor& tensor) {
  if (tensor.device().is_cpu()) return static_cast<const char*>(tensor.raw_data());
  char* copy = Reserve(tensor.device(), tensor.nbytes());
  CopyBytes(copy, Device::Cpu(), tensor.raw_data(), tensor.device(), {tensor.nbytes()});
  return copy;
}

void HostBuffer::Write(Tensor& tensor, FunctionRef<void(char*)> write) {
  if (tensor.device().is_cpu()) return write(static_cast<char*>(tensor.raw_mutable_data()));
  char* staged = Reserve(tensor.device(), tensor.nbytes());
  write(staged);
  CopyBytes(tensor.raw_mutable_data(), tensor.device(), staged, Device::Cpu(), {tensor.nbytes()});
}

World::Counts Meet(const Call& call, int64_t value) {
  const std::hash<std::string_view> hash;
  uint64_t topic = hash(call.type);
  const auto mix = [&](uint64_t word) {
    const uint64_t pair[] = {topic, word};
    topic = hash({reinterpret_cast<const char*>(pair), sizeof(pair)});
  };
  for (const int64_t setting : call.settings) mix(setting);
  for (int i = 0; i < call.io.num_inputs(); ++i) {
    const Tensor& input = call.io.input(i);
    mix(hash(call.io.output_name(i)));
    mix(static_cast<uint64_t>(input.dtype()));
    for (int d = 0; d < input.rank(); ++d) mix(d == call.free_axis ? -1 : input.size(d));
  }
  return JoinWorld().Meet(topic, [&] { return Describe(call); }, value);
}

}  // namespace doppio::collective
