#include "doppio/core/registry.h"

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <utility>

#include "doppio/utils/text.h"

namespace doppio {
namespace {

struct DeferredLibrary {
  std::string file;
  std::string remedy;
};

struct State {
  std::recursive_mutex mutex;
  std::vector<void (*)(Registry&)> pending;
  std::map<std::string, OperatorEntry, std::less<>> entries;
  std::map<std::string, DeferredLibrary, std::less<>> deferred;  // by operator
};

// Never destroyed: nets in static workspaces refer to their schemas to the end.
State& TheState() {
  static State& state = *new State;
  return state;
}

OperatorEntry& EntryFor(std::string_view name) {
  return TheState().entries.try_emplace(std::string(name), name).first->second;
}

// Locks the registry, with every registration so far carried out.
std::unique_lock<std::recursive_mutex> LockUpToDate() {
  State& state = TheState();
  std::unique_lock lock(state.mutex);
  while (!state.pending.empty()) {
    const auto add = state.pending.front();
    state.pending.erase(state.pending.begin());
    Registry registry;
    add(registry);
  }
  return lock;
}

// Returns the loader's complaint, if it has one.
std::string Load(const std::string& file) {
  if (!dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return Escape(dlerror());
  LockUpToDate();
  return {};
}

}  // namespace

Schema& Registry::Define(std::string_view name, OperatorFactory<CPUContext> factory) {
  OperatorEntry& entry = EntryFor(name);
  DOPPIO_ENFORCE(!entry.defined, "the operator {} is defined twice", Quote(name));
  entry.defined = true;
  entry.cpu = factory;
  return entry.schema;
}

void Registry::ImplementCuda(std::string_view name, OperatorFactory<CUDAContext> factory) {
  OperatorEntry& entry = EntryFor(name);
  DOPPIO_ENFORCE(!entry.cuda, "the operator {} has two CUDA implementations", Quote(name));
  entry.cuda = factory;
}

void Registry::Defer(std::string_view library, std::initializer_list<std::string_view> names,
                     std::string_view remedy) {
  for (const std::string_view name : names)
    TheState().deferred[std::string(name)] = {std::string(library), std::string(remedy)};
}

Registration::Registration(void (*add)(Registry&)) noexcept {
  const std::lock_guard lock(TheState().mutex);
  TheState().pending.push_back(add);
}

const OperatorEntry& FindOperator(std::string_view name) {
  const auto lock = LockUpToDate();
  State& state = TheState();
  const auto find = [&]() -> const OperatorEntry* {
    const auto found = state.entries.find(name);
    return found != state.entries.end() && found->second.defined ? &found->second : nullptr;
  };
  const OperatorEntry* entry = find();
  if (const auto library = state.deferred.find(name); !entry && library != state.deferred.end()) {
    const std::string complaint = Load(library->second.file);
    DOPPIO_ENFORCE(complaint.empty(), "its library cannot be loaded ({}); {}", complaint,
                   library->second.remedy);
    entry = find();
  }
  if (entry) {
    DOPPIO_ENFORCE(entry->schema.shape_function(), "the schema of {} has no shape function",
                   Quote(name));
    return *entry;
  }
  std::vector<std::string> names;
  for (const auto& [known, other] : state.entries) {
    if (other.defined && !other.schema.is_internal()) names.push_back(known);
  }
  for (const auto& [known, library] : state.deferred) names.push_back(known);
  const std::string hint = Suggestion(name, names);
  Fail("there is no operator {}{}", Quote(name),
       hint.empty() ? "; `doppio ops` lists them, and a plugin can add more" : hint);
}

std::vector<const OperatorEntry*> AllOperators() {
  const auto lock = LockUpToDate();
  for (const auto& [name, library] : TheState().deferred) {
    if (!EntryFor(name).defined) Load(library.file);
  }
  std::vector<const OperatorEntry*> all;
  for (const auto& [name, entry] : TheState().entries) {
    if (entry.defined && !entry.schema.is_internal()) all.push_back(&entry);
  }
  return all;
}

void LoadPlugin(const std::string& path) {
  // dlopen would search the system's folders for a bare name.
  const std::string complaint = Load(!path.contains('/') ? "./" + path : path);
  DOPPIO_ENFORCE(complaint.empty(), "cannot load the plugin: {}", complaint);
}

}  // namespace doppio
