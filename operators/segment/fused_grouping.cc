// An unsorted reduction reads its segment ids on the host, as they may decide how many rows it has.
// Where something else does, a GPU groups the ids itself, and no one waits for them.

#include "doppio/core/graph.h"
#include "doppio/operators/segment/reduce_ops.h"

namespace doppio::segment {
namespace {

void GroupOnGpus(Graph& graph) {
  for (int op = 0; op < graph.size(); ++op) {
    if (graph.device(op).is_cpu()) continue;
    const auto replace = [&](const Form& form, const char* rows) {
      graph.Fuse({op}, {NameOnDevice(form),
                        graph.inputs(op),
                        graph.outputs(op),
                        {{rows, graph.args(op).Int(rows)}}});
    };
    if (graph.Is(op, forms::kSparseToDense.name) &&
        (graph.inputs(op).size() == 3 || graph.args(op).Int("output_first_dim") > 0)) {
      replace(forms::kSparseToDense, "output_first_dim");
    }
    for (const Form& form : forms::kReductions) {
      if (form.grouping == Grouping::kUnsortedIds && graph.Is(op, form.name) &&
          graph.args(op).Int("num_segments") >= 0) {
        replace(form, "num_segments");
      }
    }
  }
}

const FusionRegistration kFusion(1, GroupOnGpus);

}  // namespace
}  // namespace doppio::segment
