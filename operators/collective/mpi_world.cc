// The one file that calls MPI.

#include <mpi.h>

#include <limits>
#include <numeric>

#include "doppio/core/registry.h"
#include "doppio/operators/collective/world.h"

namespace doppio::collective {
namespace {

void Check(int code) {
  if (code == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  MPI_Error_string(code, text, &length);
  Fail("MPI has failed: {}", std::string_view(text, length));
}

int Narrow(int64_t count) {
  constexpr int kMost = std::numeric_limits<int>::max();
  DOPPIO_ENFORCE(count <= kMost, "it exchanges {} elements or more, and MPI's limit is {}", count,
                 kMost);
  return count;
}

MPI_Datatype BitsOf(DataType dtype) {
  const int64_t size = SizeOf(dtype);
  return size == 1   ? MPI_UINT8_T
         : size == 2 ? MPI_UINT16_T
         : size == 4 ? MPI_UINT32_T
                     : MPI_UINT64_T;
}

// Blocks that follow each other, as MPI wants them described.
struct Blocks {
  void Set(World::Counts wanted) {
    counts.clear();
    starts.clear();
    int64_t end = 0;
    for (const int64_t count : wanted) {
      starts.push_back(end);
      end = Narrow(end + count);
      counts.push_back(count);
    }
  }

  std::vector<int> counts;
  std::vector<int> starts;
};

class MpiWorld final : public World {
 public:
  MpiWorld() {
    int started = 0, provided = 0;
    Check(MPI_Initialized(&started));
    began_mpi_ = !started;
    if (began_mpi_) Check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    // A copy, so that a program's own messages never meet these.
    Check(MPI_Comm_dup(MPI_COMM_WORLD, &ranks_));
    Check(MPI_Comm_set_errhandler(ranks_, MPI_ERRORS_RETURN));
    Check(MPI_Comm_rank(ranks_, &rank_));
    Check(MPI_Comm_size(ranks_, &size_));
    greetings_.resize(size_);
    values_.resize(size_);
  }

  using World::Meet;
  Counts Meet(uint64_t topic, FunctionRef<std::string()> describe, int64_t value) override {
    DOPPIO_ENFORCE(ranks_ != MPI_COMM_NULL, "this process has left the other ranks");
    Greet(topic, value);
    for (int other = 1; other < size_; ++other) {
      if (greetings_[other].topic == greetings_[0].topic) continue;
      const std::string own = describe();
      Greet(0, own.size());
      const std::vector<std::string> all = GatherTexts(own);
      Fail("the ranks disagree: rank 0 is {}, but rank {} is {}", all[0], other, all[other]);
    }
    return values_;
  }

  std::vector<std::string> Share(std::string_view doing, std::string_view text) override {
    Meet(doing, text.size());
    return GatherTexts(text);
  }

  void Allreduce(void* values, DataType dtype, int64_t count) override {
    using enum DataType;
    MPI_Datatype type = dtype == kFloat    ? MPI_FLOAT
                        : dtype == kDouble ? MPI_DOUBLE
                                           : BitsOf(dtype);  // signed sums wrap to the same bits
    Check(MPI_Allreduce(MPI_IN_PLACE, values, Narrow(count), type, MPI_SUM, ranks_));
  }

  void Broadcast(void* values, DataType dtype, int64_t count, int root) override {
    Check(MPI_Bcast(values, Narrow(count), BitsOf(dtype), root, ranks_));
  }

  void Allgather(const void* from, void* to, DataType dtype, Counts counts) override {
    received_.Set(counts);
    Check(MPI_Allgatherv(from, counts[rank_], BitsOf(dtype), to, received_.counts.data(),
                         received_.starts.data(), BitsOf(dtype), ranks_));
  }

  void Alltoall(const void* from, Counts sent, void* to, Counts received, DataType dtype) override {
    sent_.Set(sent);
    received_.Set(received);
    Check(MPI_Alltoallv(from, sent_.counts.data(), sent_.starts.data(), BitsOf(dtype), to,
                        received_.counts.data(), received_.starts.data(), BitsOf(dtype), ranks_));
  }

  void Leave() override {
    Meet("at its end");
    Check(MPI_Comm_free(&ranks_));
    if (began_mpi_) Check(MPI_Finalize());
  }

 private:
  struct Greeting {
    uint64_t topic;
    int64_t value;
  };

  void Greet(uint64_t topic, int64_t value) {
    const Greeting own = {topic, value};
    Check(MPI_Allgather(&own, 2, MPI_UINT64_T, greetings_.data(), 2, MPI_UINT64_T, ranks_));
    std::ranges::transform(greetings_, values_.begin(), &Greeting::value);
  }

  // The last values were their sizes.
  std::vector<std::string> GatherTexts(std::string_view own) {
    std::string joined(std::reduce(values_.begin(), values_.end()), '\0');
    Allgather(own.data(), joined.data(), DataType::kUInt8, values_);
    std::vector<std::string> texts(size_);
    for (int r = 0; r < size_; ++r) texts[r] = joined.substr(received_.starts[r], values_[r]);
    return texts;
  }

  MPI_Comm ranks_ = MPI_COMM_NULL;
  bool began_mpi_ = false;
  std::vector<Greeting> greetings_;
  std::vector<int64_t> values_;
  Blocks sent_;
  Blocks received_;
};

const Registration kRegistration([](Registry&) {
  SetWorldStarter([]() -> World& {
    static MpiWorld world;
    return world;
  });
});

}  // namespace
}  // namespace doppio::collective
