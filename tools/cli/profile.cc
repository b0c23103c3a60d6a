#include "tools/cli/profile.h"

#include "doppio/utils/file.h"
#include "tools/cli/flags.h"

namespace doppio::cli {

bool Profile::IsWanted() { return FLAGS_run_individual || !FLAGS_trace.empty(); }

void Profile::Add(const std::vector<OperatorProfile>& run) {
  constexpr size_t kMostTraced = 100;
  if (!FLAGS_trace.empty() && traced_.size() < kMostTraced) traced_.push_back(run);
  if (runs_++ == 0) {
    totals_ = run;
    return;
  }
  for (size_t op = 0; op < run.size(); ++op) {
    totals_[op].seconds += run[op].seconds;
    totals_[op].bytes += run[op].bytes;
    totals_[op].flops += run[op].flops;
  }
}

void Profile::Print() const {
  if (!FLAGS_run_individual) return;
  double seconds = 0;
  for (const OperatorProfile& op : totals_) seconds += op.seconds;
  fmt::print("\n{:>10} {:>6} {:>7} {:>8}  {:<8}{}\n", "mean ms", "share", "GB/s", "GFLOP/s",
             "device", "operator");
  for (const OperatorProfile& op : totals_) {
    const bool is_fused = !op.label.contains("(" + op.type);
    fmt::print("{:>10.4f} {:>5.1f}% {:>7.1f} {:>8}  {:<8}{}\n", 1e3 * op.seconds / runs_,
               100 * op.seconds / seconds, op.bytes / op.seconds / 1e9,
               op.flops > 0 ? Format("{:.1f}", op.flops / op.seconds / 1e9) : "",
               ToString(op.device),
               is_fused ? Format("{}, from {} on", op.type, op.label) : op.label);
  }
}

void Profile::AddTo(Json& report) const {
  if (!FLAGS_run_individual) return;
  for (const OperatorProfile& op : totals_) {
    report["operators"].push_back({{"operator", op.label},
                                   {"runs_as", op.type},
                                   {"device", ToString(op.device)},
                                   {"mean_ms", 1e3 * op.seconds / runs_},
                                   {"gb_per_second", op.bytes / op.seconds / 1e9},
                                   {"gflop_per_second", op.flops / op.seconds / 1e9}});
  }
}

// The Trace Event Format, which Perfetto opens. The time between operators, which is the profile's
// own, is left out.
void Profile::WriteTrace() const {
  if (FLAGS_trace.empty()) return;
  Json events = Json::array();
  double now = 0;
  const auto add = [&](const std::string& name, double from, double to, const Json& args) {
    events.push_back({{"name", name},
                      {"ph", "X"},
                      {"ts", 1e6 * from},
                      {"dur", 1e6 * (to - from)},
                      {"pid", 1},
                      {"tid", 1},
                      {"args", args}});
  };
  for (size_t run = 0; run < traced_.size(); ++run) {
    double end = now;
    for (const OperatorProfile& op : traced_[run]) end += op.seconds;
    add("run", now, end, {{"number", run}});
    for (const OperatorProfile& op : traced_[run]) {
      add(op.type, now, now + op.seconds,
          {{"operator", op.label},
           {"device", ToString(op.device)},
           {"bytes", op.bytes},
           {"flops", op.flops}});
      now += op.seconds;
    }
  }
  AboutFile(FLAGS_trace, [&] {
    AtomicFile file(FLAGS_trace);
    file.Write(Json{{"traceEvents", events}}.dump());
    file.Commit();
  });
}

}  // namespace doppio::cli
