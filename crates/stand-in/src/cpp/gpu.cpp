#include "gpu.h"

#include <atomic>
#include <chrono>
#include <cstring>
#include <deque>
#include <dlfcn.h>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <sys/mman.h>
#include <unistd.h>
#include <utility>
#include <vector>

#include "grid.h"

namespace gpu {
namespace {

using Clock = std::chrono::steady_clock;

struct Object {
  const char *kind;
  int device;
  // Queued steps that use it.
  long uses = 0;
  virtual ~Object() = default;
};

struct Memory : Object {
  Space space;
  size_t bytes, mapped;
  // Null for the locked pages of the program, which all GPUs of the maker reach.
  char *mapping;
};

struct Step {
  std::vector<Object *> objects;
  std::function<void()> run;
};

struct Stream : Object {
  std::mutex running;
  std::deque<Step> steps;
  long queued = 0, done = 0;
};

struct Event : Object {
  bool sleeps, has_time;
  void *stream = nullptr;
  // The steps of its stream up to and including its own.
  long position;
  // Each recording has its own, which is set when the stream gets there.
  std::shared_ptr<std::atomic<Clock::time_point>> time;
};

struct Module : Object {
  // Shared arrays are its static variables.
  std::mutex running;
  void *library;
};

struct Function : Object {
  void *module;
  void (*call)(const char *);
  Layout layout{};
};

// Never destroyed, since other threads may make calls while the process exits.
auto &lock = *new std::mutex;
// By handle, and memory by its address.
auto &objects = *new std::map<const void *, Object *>;
size_t handles = 0, capacity = 256 << 20, allocated[2 * PER_MAKER];
bool has_peer[2 * PER_MAKER];

void tally(const Object &object, long change) {
  count((object.device < FIRST_HIP ? "CUDA " : "HIP ") + std::string(object.kind), change);
}

void *add(int device, const char *kind, Object *object, void *handle = nullptr) {
  require(device != NONE, "no context is current");
  object->kind = kind;
  object->device = device;
  // Small numbers, which no address can equal.
  if (!handle) handle = (void *)(0x100 + ++handles);
  objects[handle] = object;
  tally(*object, 1);
  return handle;
}

template <class T> T &find(int device, const void *handle) {
  auto found = objects.find(handle);
  T *object = found == objects.end() ? nullptr : dynamic_cast<T *>(found->second);
  require(object, "the handle was destroyed, or never made, or is of another type");
  require(object->device == device, "the object's context is not current");
  return *object;
}

void remove(const void *handle) {
  Object *object = objects.extract(handle).mapped();
  require(object->uses == 0, "queued work still uses it");
  tally(*object, -1);
  delete object;
}

Memory &holding(int device, Space space, const void *start, size_t bytes) {
  auto after = objects.upper_bound(start);
  Memory *memory = after == objects.begin() ? nullptr : dynamic_cast<Memory *>((--after)->second);
  require(memory && (char *)start + bytes <= (char *)after->first + memory->bytes,
          "the bytes are not within one live allocation");
  require(memory->space == (space == Space::Reached ? Space::Device : space),
          "device memory and pinned memory are mixed up");
  bool is_shared = !memory->mapping || (space == Space::Reached && has_peer[device]);
  require(is_shared ? memory->device / PER_MAKER == device / PER_MAKER : memory->device == device,
          "the memory's context is not current");
  return *memory;
}

void enqueue(Stream &stream, Step step) {
  step.objects.push_back(&stream);
  for (Object *object : step.objects) object->uses++;
  stream.steps.push_back(std::move(step));
  stream.queued++;
}

void finish(Stream &stream, const Step &step) {
  for (Object *object : step.objects) object->uses--;
  stream.done++;
}

// Called with `state` locked. Other streams go on while a step runs.
void run_until(std::unique_lock<std::mutex> &state, Stream &stream, long position) {
  while (stream.done < position) {
    state.unlock();
    std::lock_guard turn(stream.running);
    state.lock();
    if (stream.done >= position) return;
    Step step = std::move(stream.steps.front());
    stream.steps.pop_front();
    state.unlock();
    step.run();
    state.lock();
    finish(stream, step);
  }
}

// A library that is loaded twice from one path shares its variables, so each gets a new file.
void *open_copy(const std::string &path) {
  std::string copy = path + "." + std::to_string(getpid()) + "." + std::to_string(++handles);
  FILE *from = fopen(path.c_str(), "rb"), *to = fopen(copy.c_str(), "wb");
  require(from && to, "the image's library cannot be copied");
  char buffer[4096];
  while (size_t bytes = fread(buffer, 1, sizeof buffer, from)) fwrite(buffer, 1, bytes, to);
  fclose(from);
  fclose(to);
  void *library = dlopen(copy.c_str(), RTLD_NOW);
  unlink(copy.c_str());
  if (!library) misuse(dlerror());
  return library;
}

}  // namespace

size_t total_bytes() { return 256 << 20; }

size_t free_bytes(int device) {
  std::lock_guard guard(lock);
  require(device != NONE, "no context is current");
  return capacity - std::min(capacity, allocated[device]);
}

void *allocate(int device, Space space, size_t bytes) {
  std::lock_guard guard(lock);
  require(device != NONE, "no context is current");
  require(bytes > 0, "an allocation is empty");
  if (space == Space::Device) {
    if (bytes > capacity || allocated[device] > capacity - bytes) return nullptr;
    allocated[device] += bytes;
  }
  size_t page = getpagesize(), open = (bytes + page - 1) / page * page;
  auto *memory = new Memory;
  memory->space = space;
  memory->bytes = bytes;
  memory->mapped = open + page;
  memory->mapping = (char *)mmap(nullptr, open + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(mprotect(memory->mapping, open, PROT_READ | PROT_WRITE) == 0, "the host is out of memory");
  char *start = memory->mapping + (open - bytes) / 16 * 16;
  // Filling all of a staging buffer would take most of a test's time.
  memset(start, 0xa5, space == Space::Device ? bytes : std::min(bytes, page));
  return add(device, space == Space::Device ? "memory" : "pinned memory", memory, start);
}

void free(int device, Space space, const void *start) {
  std::lock_guard guard(lock);
  Memory &memory = find<Memory>(device, start);
  require(memory.space == space, "device memory and pinned memory are mixed up");
  if (space == Space::Device) allocated[device] -= memory.bytes;
  mmap(memory.mapping, memory.mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  remove(start);
}

bool lock_pages(int device, void *start, size_t bytes) {
  std::lock_guard guard(lock);
  auto last = --objects.lower_bound((char *)start + bytes);
  auto *before = dynamic_cast<Memory *>(last->second);
  if (before && (char *)last->first + before->bytes > start) return false;
  auto *memory = new Memory;
  memory->space = Space::Pinned, memory->bytes = bytes, memory->mapping = nullptr;
  return add(device, "locked pages", memory, start);
}

void unlock_pages(int device, void *start) {
  std::lock_guard guard(lock);
  require(!find<Memory>(device, start).mapping, "the pages were not locked");
  // It fails if they have been unmapped.
  require(msync((void *)(size_t(start) / getpagesize() * getpagesize()), 1, MS_ASYNC) == 0, "the pages have been freed");
  remove(start);
}

bool enable_peer(int device, int peer) {
  std::lock_guard guard(lock);
  require(device != NONE && device != peer, "a GPU is no peer of itself");
  return !std::exchange(has_peer[device], true);
}

Allocation allocation_of(const void *address) {
  std::lock_guard guard(lock);
  auto after = objects.upper_bound(address);
  Memory *memory = after == objects.begin() ? nullptr : dynamic_cast<Memory *>((--after)->second);
  if (!memory || (char *)address >= (char *)after->first + memory->bytes) return {NONE, nullptr, 0};
  return {memory->device, after->first, memory->bytes};
}

void *default_stream(int device, Default which) {
  static void *legacy[2 * PER_MAKER];
  static thread_local void *own[2 * PER_MAKER];
  std::lock_guard guard(lock);
  require(device != NONE, "no context is current");
  void *&stream = (which == Default::Legacy ? legacy : own)[device];
  return stream ? stream : stream = add(device, "stream", new Stream);
}

void wait_for_device(int device) {
  std::unique_lock state(lock);
  require(device != NONE, "no context is current");
  std::vector<std::pair<Stream *, long>> ends;
  for (auto [handle, object] : objects)
    if (auto *stream = dynamic_cast<Stream *>(object); stream && stream->device == device)
      ends.emplace_back(stream, stream->queued);
  for (auto [stream, end] : ends) run_until(state, *stream, end);
}

void *create_stream(int device, bool is_non_blocking) {
  std::lock_guard guard(lock);
  require(is_non_blocking, "the stream would wait for the application's default stream");
  return add(device, "stream", new Stream);
}

void destroy_stream(int device, void *stream) {
  std::lock_guard guard(lock);
  find<Stream>(device, stream);
  remove(stream);
}

void wait_for_stream(int device, void *handle) {
  std::unique_lock state(lock);
  Stream &stream = find<Stream>(device, handle);
  run_until(state, stream, stream.queued);
}

bool copy(int device, Side to, Side from, size_t width, size_t height, void *stream) {
  std::lock_guard guard(lock);
  require(width > 0 && height > 0, "a copy is empty");
  require(to.pitch >= width && from.pitch >= width, "a pitch is less than the width");
  if (height > 1 && std::max(to.pitch, from.pitch) > MAX_PITCH) return false;
  auto memory = [&](Side side) {
    return &holding(device, side.space, side.start, (height - 1) * side.pitch + width);
  };
  auto run = [=] {
    for (size_t row = 0; row < height; row++)
      memcpy((char *)to.start + row * to.pitch, (char *)from.start + row * from.pitch, width);
  };
  enqueue(find<Stream>(device, stream), {{memory(to), memory(from)}, run});
  return true;
}

void *create_event(int device, bool sleeps, bool has_time) {
  std::lock_guard guard(lock);
  auto *event = new Event;
  event->sleeps = sleeps;
  event->has_time = has_time;
  return add(device, "event", event);
}

void destroy_event(int device, void *handle) {
  std::lock_guard guard(lock);
  // An event may go before its stream reaches it.
  find<Event>(device, handle);
  remove(handle);
}

void record(int device, void *handle, void *stream) {
  std::lock_guard guard(lock);
  Event &event = find<Event>(device, handle);
  event.time = std::make_shared<std::atomic<Clock::time_point>>();
  enqueue(find<Stream>(device, stream), {{}, [time = event.time] { *time = Clock::now(); }});
  event.stream = stream;
  event.position = find<Stream>(device, stream).queued;
}

void follow_event(int device, void *stream, void *handle) {
  std::lock_guard guard(lock);
  Event &event = find<Event>(device, handle);
  require(event.stream, "the event was never recorded");
  Stream &earlier = find<Stream>(device, event.stream);
  auto run = [&earlier, position = event.position] {
    std::unique_lock state(lock);
    run_until(state, earlier, position);
  };
  enqueue(find<Stream>(device, stream), {{&earlier}, run});
}

void wait_for_event(int device, void *handle) {
  std::unique_lock state(lock);
  Event &event = find<Event>(device, handle);
  require(event.sleeps, "waiting for this event would keep a core busy");
  require(event.stream, "the event was never recorded");
  run_until(state, find<Stream>(device, event.stream), event.position);
}

float milliseconds(int device, void *began, void *ended) {
  std::lock_guard guard(lock);
  auto time = [&](void *handle) {
    Event &event = find<Event>(device, handle);
    require(event.has_time && event.stream && find<Stream>(device, event.stream).done >= event.position,
            "the event has no time");
    return event.time->load();
  };
  return std::chrono::duration<float, std::milli>(time(ended) - time(began)).count();
}

// An image is three lines: a mark, the architecture, and the path of a shared library.
static std::string line_of(const void *image, int number) {
  auto *start = (const char *)image;
  require(strncmp(start, "stand-in\n", 9) == 0, "the image is not the stand-in compiler's");
  while (number--) start = strchr(start, '\n') + 1;
  return {start, strchr(start, '\n')};
}

std::string target_of(const void *image) { return line_of(image, 1); }

void *load(int device, const void *image) {
  std::lock_guard guard(lock);
  auto *module = new Module;
  module->library = open_copy(line_of(image, 2));
  return add(device, "module", module);
}

void unload(int device, void *handle) {
  std::lock_guard guard(lock);
  void *library = find<Module>(device, handle).library;
  remove(handle);
  dlclose(library);
  std::vector<const void *> functions;
  for (auto [key, object] : objects)
    if (auto *function = dynamic_cast<Function *>(object); function && function->module == handle)
      functions.push_back(key);
  for (const void *function : functions) remove(function);
}

void *function(int device, void *module, const char *name) {
  std::lock_guard guard(lock);
  void *library = find<Module>(device, module).library;
  auto symbol = [&](std::string prefix) { return dlsym(library, (prefix + name).c_str()); };
  if (!symbol("stand_in_call_")) return nullptr;
  auto *function = new Function;
  function->module = module;
  function->call = (void (*)(const char *))symbol("stand_in_call_");
  ((void (*)(Layout &))symbol("stand_in_lay_out_"))(function->layout);
  return add(device, "function", function);
}

void check_function(int device, void *function) {
  std::lock_guard guard(lock);
  find<Function>(device, function);
}

void launch(int device, void *handle, Index groups, Index size, const void *arguments, size_t bytes, void *stream) {
  std::lock_guard guard(lock);
  auto within = [](Index shape, Index most) {
    return shape.x - 1 < most.x && shape.y - 1 < most.y && shape.z - 1 < most.z;
  };
  require(within(groups, MAX_GROUPS) && within(size, MAX_SIZE) && size.x * size.y * size.z <= MAX_THREADS,
          "the launch is beyond the device's limits");
  Function &function = find<Function>(device, handle);
  Module &module = find<Module>(device, function.module);
  require(bytes == function.layout.bytes, "the arguments are not the size that the function takes");
  std::string copy((const char *)arguments, bytes);
  Step step{{&module}, [=, &module, call = function.call] {
    std::lock_guard turn(module.running);
    run_grid(call, copy.data(), (Item **)dlsym(module.library, "stand_in_item"), groups, size);
  }};
  for (size_t n = 0; n < function.layout.pointer_count; n++) {
    void *pointer;
    memcpy(&pointer, &copy[function.layout.pointers[n]], sizeof pointer);
    if (pointer) step.objects.push_back(&holding(device, Space::Device, pointer, 1));
  }
  enqueue(find<Stream>(device, stream), std::move(step));
}

void queue(int device, void *stream, const std::vector<Bytes> &used, std::function<void()> run) {
  std::lock_guard guard(lock);
  Step step{{}, run};
  for (Bytes bytes : used) step.objects.push_back(&holding(device, Space::Device, bytes.start, bytes.count));
  enqueue(find<Stream>(device, stream), std::move(step));
}

void crash(int first_device) {
  std::unique_lock state(lock);
  auto is_busy = [&](auto entry) {
    auto *stream = dynamic_cast<Stream *>(entry.second);
    return stream && stream->device / PER_MAKER == first_device / PER_MAKER && stream->done < stream->queued;
  };
  for (auto next = objects.begin(); next != objects.end();) {
    if (!is_busy(*next)) {
      ++next;
      continue;
    }
    auto &stream = static_cast<Stream &>(*next->second);
    for (Step &step : stream.steps) step.run = [] {};
    run_until(state, stream, stream.queued);
    // The lock was let go.
    next = objects.begin();
  }
}

bool has_objects(int device) {
  std::lock_guard guard(lock);
  for (auto [handle, object] : objects)
    if (object->device == device) return true;
  return false;
}

// As if another process had taken the rest.
extern "C" void stand_in_limit_memory(size_t bytes) {
  std::lock_guard guard(lock);
  capacity = std::min(bytes, total_bytes());
}

}  // namespace gpu
