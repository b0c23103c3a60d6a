// All that a program holds of this family until a net needs it.

#include "doppio/operators/collective/world.h"

#include <atomic>

#include "doppio/core/registry.h"

namespace doppio::collective {
namespace {

std::atomic<World& (*)()> starter = nullptr;
std::atomic<World*> joined = nullptr;

const Registration kRegistration([](Registry& registry) {
  registry.Defer("libdoppio_mpi.so",
                 {"Allgather", "AllgatherGradient", "Allreduce", "Alltoall", "AlltoallGradient",
                  "Broadcast", "BroadcastGradient", "LocalRows"},
                 "build it with `tools/bazel build --config=mpi //operators/collective:all`");
});

}  // namespace

World::Counts World::Meet(std::string_view doing, int64_t value) {
  return Meet(std::hash<std::string_view>()(doing), [&] { return std::string(doing); }, value);
}

World& JoinWorld() {
  if (!starter) FindOperator("Allreduce");
  if (!joined) joined = &starter.load()();
  return *joined;
}

World* JoinedWorld() { return joined; }
bool IsMpiLoaded() { return starter != nullptr; }
void SetWorldStarter(World& (*start)()) { starter = start; }

}  // namespace doppio::collective
