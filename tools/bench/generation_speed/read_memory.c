/* Prints how many bytes a second the cores read from memory, with the number of streams per core
 * that does best. */
#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* To read one byte of a cache line fetches all of it. */
typedef char Line[64];

int main(void) {
  const size_t bytes = 1 << 30;
  Line* memory = aligned_alloc(1 << 21, bytes);
  if (memory == NULL) return 1;
  madvise(memory, bytes, MADV_HUGEPAGE);
  memset(memory, 0, bytes);
  double best = 0;
  for (size_t streams = 1; streams <= 8; streams *= 2) {
    const size_t lines = bytes / sizeof(Line) / omp_get_max_threads() / streams;
    const int passes = 4;
    const double start = omp_get_wtime();
#pragma omp parallel
    for (int pass = 0; pass < passes; ++pass) {
      Line* own = memory + omp_get_thread_num() * streams * lines;
      for (size_t line = 0; line < lines; ++line) {
        for (size_t stream = 0; stream < streams; ++stream)
          (void)*(const volatile char*)(own + stream * lines + line);
      }
    }
    const double rate = passes * (double)bytes / (omp_get_wtime() - start);
    if (rate > best) best = rate;
  }
  printf("%.0f\n", best);
  return 0;
}
