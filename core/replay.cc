#include "doppio/core/replay.h"

#include <algorithm>
#include <utility>

namespace doppio {
namespace {

// A graph has paid for its capture after this many launches.
constexpr int kWorthwhileLaunches = 64;
constexpr int kMostNeededRuns = 1024;

bool MayReplay(const Node& node, const BlobLifetimes& lifetimes) {
  const Schema& schema = node.schema();
  if (node.context().device().is_cpu() || schema.is_random() || schema.has_effect()) return false;
  // An output on the host, such as a shape, is not written again, so nothing else may write it.
  for (size_t i = 0; i < node.output_names().size(); ++i) {
    if (schema.outputs().at(i).residence == Residence::kHost &&
        (!lifetimes.HasOneWriter(node.output_names()[i]) ||
         std::ranges::contains(node.input_names(), node.output_names()[i]))) {
      return false;
    }
  }
  return true;
}

}  // namespace

Replayer::Replayer(std::span<const std::unique_ptr<Node>> nodes, const BlobLifetimes& lifetimes)
    : nodes_(nodes), states_(nodes.size()) {
  for (size_t op = 0; op < nodes.size(); ++op)
    states_[op].may_replay = MayReplay(*nodes[op], lifetimes);
}

void Replayer::Run(FunctionRef<void(int)> run) {
  for (int op = 0; op < std::ssize(nodes_);) {
    const int next = states_[op].stretch.graph ? Replay(op) : IsSteady(op) ? Capture(op, run) : op;
    if (next == op) Watch(op, run);
    op = std::max(next, op + 1);
  }
}

void Replayer::Clear() {
  for (State& state : states_) {
    state.stretch = {};
    state.steady_runs = 0;
  }
}

void Replayer::Watch(int op, FunctionRef<void(int)> run) {
  State& state = states_[op];
  if (!state.may_replay) return run(op);
  const int before = std::exchange(state.steady_runs, 0);  // and so it stays if the run fails
  const int64_t calls = cuda_.UncapturableCalls();
  state.excluded = !nodes_[op]->Repeats();
  if (std::exchange(state.is_suspect, false) && state.excluded) Doubt(op);
  run(op);
  nodes_[op]->NoteAddresses();
  if (!state.excluded && calls == cuda_.UncapturableCalls())
    state.steady_runs = std::min(before + 1, kMostNeededRuns);
}

int Replayer::FirstChanged(int begin, int end) {
  int op = begin;
  while (op < end && nodes_[op]->Repeats()) ++op;
  return op;
}

void Replayer::Doubt(int op) {
  states_[op].steady_runs = 0;
  states_[op].needed_runs = std::min(4 * states_[op].needed_runs, kMostNeededRuns);
}

int Replayer::Replay(int begin) {
  Stretch& stretch = states_[begin].stretch;
  DeviceContext& context = nodes_[begin]->context();
  const bool same_guards = context.num_guards() == stretch.earlier_guards || stretch.guards.empty();
  const int changed = same_guards ? FirstChanged(begin, stretch.end) : begin;
  if (changed == stretch.end) {
    stretch.graph->Launch();
    context.RepeatGuards(stretch.guards);
    const int end = stretch.end;
    if (++stretch.launches >= kWorthwhileLaunches) JoinWithNext(begin);
    return end;
  }
  const bool has_paid = stretch.launches >= kWorthwhileLaunches;
  for (int op = begin; op < stretch.end; ++op) {
    // Or the operators that they view would no longer own their outputs.
    if (op <= changed) nodes_[op]->DropViews();
    states_[op].steady_runs = 0;
    states_[op].is_suspect = !has_paid;
    if (has_paid) states_[op].needed_runs = 1;
  }
  if (!has_paid && !same_guards) Doubt(begin);
  stretch = {};
  return begin;
}

// Operators become steady at different times. The next run captures the two stretches as one.
void Replayer::JoinWithNext(int begin) {
  const int end = states_[begin].stretch.end;
  if (end < std::ssize(nodes_) && &nodes_[end]->context() == &nodes_[begin]->context() &&
      states_[end].stretch.launches >= kWorthwhileLaunches) {
    states_[begin].stretch = {};
  }
}

int Replayer::Capture(int begin, FunctionRef<void(int)> run) {
  DeviceContext& context = nodes_[begin]->context();
  int end = begin;
  for (; end < std::ssize(nodes_) && IsSteady(end) && &nodes_[end]->context() == &context; ++end) {
    Stretch& later = states_[end].stretch;
    if (later.graph && later.launches < kWorthwhileLaunches) break;
    if (!nodes_[end]->Repeats()) break;
    later = {};
  }
  if (end == begin) return begin;
  for (int op = begin; op <= end && op < std::ssize(nodes_); ++op) {
    if (states_[op].may_replay) nodes_[op]->DropViews();
  }
  const int earlier_guards = context.num_guards();
  std::unique_ptr<CudaGraph> graph = cuda_.Capture(context.device(), [&] {
    for (int op = begin; op < end; ++op) run(op);
  });
  if (!graph) {
    for (int op = begin; op < end; ++op) {
      nodes_[op]->DropViews();
      Doubt(op);
    }
    return begin;
  }
  const auto guards = context.guards().subspan(earlier_guards);
  graph->Launch();
  states_[begin].stretch = {
      std::move(graph), end, 1, earlier_guards, {guards.begin(), guards.end()}};
  return end;
}

}  // namespace doppio
