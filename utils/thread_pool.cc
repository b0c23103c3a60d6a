#include "doppio/utils/thread_pool.h"

#include <Eigen/ThreadPool>
#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "doppio/utils/error.h"
#include "doppio/utils/host_device.h"
#include "doppio/utils/machine.h"

namespace doppio {
namespace {

using Body = FunctionRef<void(int64_t, int64_t)>;
using Clock = std::chrono::steady_clock;

// Waking a sleeping thread takes longer than many operators do, so a worker that has finished a
// loop watches for the next one this long before it goes back to sleep in Eigen's pool.
constexpr std::chrono::microseconds kWatchTime{200};

void Pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#endif
}

// Tells whether a thread that never sleeps has to share its CPU.
class CpuShare {
 public:
  bool IsContended(Clock::time_point now) {
    constexpr std::chrono::milliseconds kWindow{20};
    if (now - since_ < kWindow) return false;
    const auto used = Used();
    return 5 * (used - std::exchange(used_, used)) < 4 * (now - std::exchange(since_, now));
  }

 private:
  static std::chrono::nanoseconds Used() {
    timespec time = {};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  }

  Clock::time_point since_ = Clock::now();
  std::chrono::nanoseconds used_ = Used();
};

// A worker that shares its CPU holds up the loop whenever it is put aside, or takes the caller's
// time. So it sits out this long.
constexpr std::chrono::milliseconds kRestTime{100};

int DefaultThreads() { return std::min<int64_t>(UsableCpus(), kMaxThreads); }

// Runs one loop at a time on its caller and `size - 1` workers.
//
// Each member starts on a share of its own, so that from loop to loop it meets the data that is in
// its cache, and then takes chunks from the others' shares. So the caller never waits for a worker
// that has not started, as one may not for a long time on a busy machine.
class Team {
 public:
  explicit Team(int size) : members_(size), threads_(size - 1, /*allow_spinning=*/false) {}

  void Run(int64_t size, int64_t grain, Body body) {
    constexpr int64_t kChunksInAShare = 4;
    const int64_t grains = size / grain;
    const int count = std::min<int64_t>(members_.size(), grains);
    body_ = &body;
    count_ = count;
    chunk_ = grain * CeilDiv(grains, count * kChunksInAShare);
    for (int i = 0; i < count; ++i) {
      members_[i].next.store(grains * i / count * grain, std::memory_order_relaxed);
      members_[i].end = i + 1 < count ? grains * (i + 1) / count * grain : size;
    }
    gate_.store((gate_.load(std::memory_order_relaxed) + kEpoch) | kOpen,
                std::memory_order_release);
    for (int i = 1; i < count; ++i) {
      Member& member = members_[i];
      if (!member.awake.load(std::memory_order_acquire) && Clock::now() >= member.rests_until) {
        member.awake.store(true, std::memory_order_relaxed);
        threads_.Schedule([this, i] { Watch(i); });
      }
    }
    Work(0);
    gate_.fetch_and(~kOpen, std::memory_order_acq_rel);
    for (int spins = 0; gate_.load(std::memory_order_acquire) & kInside; ++spins) {
      spins < 4096 ? Pause() : std::this_thread::yield();
    }
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  // The gate counts the workers inside the loop, admits them while it is open, and numbers loops.
  static constexpr uint64_t kInside = 0xffff, kOpen = 1 << 16, kEpoch = 1 << 17;

  struct Member {
    alignas(64) std::atomic<int64_t> next;
    int64_t end = 0;
    alignas(64) std::atomic<bool> awake;
    Clock::time_point rests_until;  // set only while it is awake
  };

  void Watch(int member) {
    uint64_t done = 0;
    CpuShare share;
    auto deadline = Clock::now() + kWatchTime;
    for (unsigned spins = 1; spins % 64 != 0 || Clock::now() < deadline; ++spins) {
      uint64_t gate = gate_.load(std::memory_order_relaxed);
      if (!(gate & kOpen) || gate / kEpoch == done) {
        Pause();
      } else if (gate_.compare_exchange_weak(gate, gate + 1, std::memory_order_acquire)) {
        const bool needed = member < count_;
        if (needed) Work(member);
        gate_.fetch_sub(1, std::memory_order_release);
        done = gate / kEpoch;
        if (!needed) continue;
        const Clock::time_point now = Clock::now();
        deadline = now + kWatchTime;
        if (share.IsContended(now)) {
          members_[member].rests_until = now + kRestTime;
          break;
        }
      }
    }
    members_[member].awake.store(false);
  }

  void Work(int member) {
    const Body body = *body_;
    const int64_t chunk = chunk_;
    for (int i = 0, count = count_; i < count; ++i) {
      Member& share = members_[(member + i) % count];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t begin = share.next.fetch_add(chunk, std::memory_order_relaxed);
        if (begin >= share.end) break;
        try {
          body(begin, std::min(begin + chunk, share.end));
        } catch (...) {
          const std::lock_guard lock(error_mutex_);
          if (!error_ || begin < error_at_) error_ = std::current_exception(), error_at_ = begin;
        }
      }
    }
  }

  alignas(64) std::atomic<uint64_t> gate_;
  const Body* body_ = nullptr;
  int64_t chunk_ = 0;
  int count_ = 0;
  std::vector<Member> members_;

  std::mutex error_mutex_;
  std::exception_ptr error_;
  int64_t error_at_ = 0;

  Eigen::ThreadPool threads_;  // last, so that its threads end before the rest goes
};

struct Pool {
  std::atomic<int> size{DefaultThreads()};
  std::atomic_flag taken;
  std::unique_ptr<Team> team;  // made by the first loop that needs it
};

// Never destroyed: loops may run while the process exits.
Pool& ThePool() {
  static Pool& pool = *new Pool;
  return pool;
}

struct Release {
  void operator()(Pool* pool) const { pool->taken.clear(std::memory_order_release); }
};

// Null if another loop has the pool.
std::unique_ptr<Pool, Release> TryToTake(Pool& pool) {
  return std::unique_ptr<Pool, Release>(pool.taken.test_and_set(std::memory_order_acquire) ? nullptr
                                                                                           : &pool);
}

}  // namespace

int NumThreads() { return ThePool().size.load(std::memory_order_relaxed); }

void SetNumThreads(int count) {
  DOPPIO_ENFORCE(count >= 0 && count <= kMaxThreads, "the thread count is {}, and must be 1 to {}",
                 count, kMaxThreads);
  std::unique_ptr<Pool, Release> pool;
  while (!(pool = TryToTake(ThePool()))) std::this_thread::yield();
  pool->team.reset();
  pool->size = count ? count : DefaultThreads();
}

void internal::RunOnPool(int64_t size, int64_t grain, Body body) {
  const auto pool = NumThreads() > 1 ? TryToTake(ThePool()) : nullptr;
  if (!pool) return body(0, size);
  if (!pool->team) pool->team = std::make_unique<Team>(pool->size);
  pool->team->Run(size, std::max<int64_t>(grain, 1), body);
}

}  // namespace doppio
