// What a compiled kernel and the driver that runs it share.
#pragma once

struct Index { unsigned x, y, z; };

// The item that is running.
struct Item {
  Index thread, block, size, groups;
  // Its position in the group.
  unsigned number;
  // Waits until the whole group is at this line.
  void (*meet)(int line);
  // Lets the others run for a while.
  void (*pause)();
};

// Where a function finds its arguments in the bytes of a launch.
struct Layout {
  unsigned long bytes, pointer_count, pointers[512];
};
