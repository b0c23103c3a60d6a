#include "doppio/core/uploader.h"

#include <algorithm>

#include "doppio/utils/host_device.h"

namespace doppio {
namespace {

int64_t Padded(int64_t bytes) { return RoundUp(std::max<int64_t>(bytes, 1), int64_t{256}); }

}  // namespace

void Uploader::Begin() {
  for (Slot& slot : slots_) slot.source = nullptr;
}

void Uploader::Add(size_t slot, const Tensor& source, Device device, Tensor& blob) {
  if (slot >= slots_.size()) slots_.resize(slot + 1);
  if (device.index >= arenas_.size()) arenas_.resize(device.index + 1);
  const int64_t before = slots_[slot].bytes;
  if (before < 0) arenas_[device.index].order.push_back(slot);
  slots_[slot] = {&source, &blob, source.nbytes(), source.nbytes() != before};
}

void Uploader::Send() {
  for (size_t gpu = 0; gpu < arenas_.size(); ++gpu) Send(arenas_[gpu], Device::Cuda(gpu));
}

void Uploader::Send(Arena& arena, Device device) {
  resized_.clear();
  resized_.reserve(arena.order.size());
  std::erase_if(arena.order, [&](size_t slot) {
    if (slots_[slot].resized) resized_.push_back(slot);
    return slots_[slot].resized;
  });
  arena.order.insert(arena.order.end(), resized_.begin(), resized_.end());

  int64_t total = 0;
  for (const size_t slot : arena.order) {
    if (slots_[slot].source) total += Padded(slots_[slot].bytes);
  }
  if (total > arena.capacity) {
    // Room to spare, because moving costs every graph.
    const int64_t capacity = total + std::min<int64_t>(total, 64 << 20);
    arena.capacity = 0;
    arena.on_gpu = Allocate(device, capacity);
    arena.pinned = AllocatePinned(capacity);
    arena.capacity = capacity;
  }

  const Device host = Device::Cpu();
  char* const pinned = static_cast<char*>(arena.pinned.get());
  char* const on_gpu = static_cast<char*>(arena.on_gpu.get());
  int64_t offset = 0;
  for (const size_t index : arena.order) {
    const Slot& slot = slots_[index];
    if (!slot.source) continue;
    const Tensor source = slot.source->Contiguous();
    CopyBytes(pinned + offset, host, source.raw_data(), host, {slot.bytes});
    *slot.blob = Tensor::Borrow(on_gpu + offset, source.dtype(), source.shape(), device);
    offset += Padded(slot.bytes);
  }
  CopyBytes(on_gpu, device, pinned, host, {total});
}

}  // namespace doppio
