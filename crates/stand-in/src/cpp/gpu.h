// A model of four GPUs, two for each maker, that is as unforgiving as the documentation allows.
//
// Queued work runs only when the host waits for it, or for a stream that follows it. New memory holds rubbish and ends at a guard
// page. No handle or address is ever used twice. Each call must come from a thread that has made
// the object's GPU current.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "item.h"
#include "ledger.h"

namespace gpu {

constexpr int PER_MAKER = 2, FIRST_CUDA = 0, FIRST_HIP = 2, NONE = -1;
constexpr int MAX_THREADS = 1024, SHARED_BYTES = 48 << 10;
constexpr Index MAX_SIZE{1024, 1024, 64}, MAX_GROUPS{2147483647, 65535, 65535};
// Far below the real limit, so that tests reach it.
constexpr size_t MAX_PITCH = 1 << 20;

// `Reached` is the memory of the current GPU, or of a peer that it has enabled.
enum class Space { Device, Pinned, Reached };

struct Side {
  Space space;
  const void *start;
  size_t pitch;
};

size_t total_bytes();
size_t free_bytes(int device);
// Null if there is no room.
void *allocate(int device, Space space, size_t bytes);
void free(int device, Space space, const void *start);

// False if it overlaps pinned memory.
bool lock_pages(int device, void *start, size_t bytes);
void unlock_pages(int device, void *start);
// False if it was enabled already.
bool enable_peer(int device, int peer);

struct Allocation {
  int device;
  const void *start;
  size_t bytes;
};

// The one that holds `address`. Its device is `NONE` if there is none.
Allocation allocation_of(const void *address);

// The default streams are only for a test that plays another library.
enum class Default { Legacy, PerThread };
void *default_stream(int device, Default which);
void wait_for_device(int device);

void *create_stream(int device, bool is_non_blocking);
void destroy_stream(int device, void *stream);
void wait_for_stream(int device, void *stream);
// False if a pitch is too large.
bool copy(int device, Side to, Side from, size_t width, size_t height, void *stream);
inline void copy_row(int device, Space to_space, const void *to, Space from_space, const void *from, size_t bytes, void *stream) {
  copy(device, {to_space, to, bytes}, {from_space, from, bytes}, bytes, 1, stream);
}

void *create_event(int device, bool sleeps, bool has_time);
void destroy_event(int device, void *event);
void record(int device, void *event, void *stream);
void follow_event(int device, void *stream, void *event);
void wait_for_event(int device, void *event);
float milliseconds(int device, void *began, void *ended);

// The architecture that the stand-in compiler made an image for.
std::string target_of(const void *image);
void *load(int device, const void *image);
void unload(int device, void *module);
// Null if there is none.
void *function(int device, void *module, const char *name);
void check_function(int device, void *function);
void launch(int device, void *function, Index groups, Index size, const void *arguments, size_t bytes, void *stream);

struct Bytes {
  const void *start;
  size_t count;
};

// Queues a library's work, which uses these parts of the device's memory.
void queue(int device, void *stream, const std::vector<Bytes> &used, std::function<void()> run);
// The GPU of each maker that this thread has made current.
int current_cuda();
int current_hip();

// Drops all of a maker's queued work, as a GPU does when it crashes.
void crash(int first_device);
bool has_objects(int device);

}  // namespace gpu
