package health

import (
	"runtime"
	"runtime/debug"
	runtimemetrics "runtime/metrics"
	"time"
)

// goMetrics writes those that Prometheus's client gives every Go program, under the same names.
func (e *exposition) goMetrics() {
	e.gauge("go_info", "1, with Go's version as a label.", 1, label("version", runtime.Version()))
	e.gauge("go_goroutines", "Goroutines that exist.", float64(runtime.NumGoroutine()))
	threads, _ := runtime.ThreadCreateProfile(nil)
	e.gauge("go_threads", "Threads that have been made.", float64(threads))
	e.gauge("go_sched_gomaxprocs_threads", "Threads that may run Go code at once.", float64(runtime.GOMAXPROCS(0)))

	settings := []runtimemetrics.Sample{{Name: "/gc/gogc:percent"}, {Name: "/gc/gomemlimit:bytes"}}
	runtimemetrics.Read(settings)
	e.gauge("go_gc_gogc_percent", "The heap's growth between two collections.", float64(settings[0].Value.Uint64()))
	e.gauge("go_gc_gomemlimit_bytes", "The runtime's soft limit on memory.", float64(settings[1].Value.Uint64()))

	const pauses, quarters = "go_gc_duration_seconds", 4
	gc := debug.GCStats{PauseQuantiles: make([]time.Duration, quarters+1)}
	debug.ReadGCStats(&gc)
	e.family(pauses, "summary", "Pauses for the garbage collector.")
	for i, pause := range gc.PauseQuantiles {
		e.sample(pauses, pause.Seconds(), label("quantile", number(float64(i)/quarters)))
	}
	e.sample(pauses+"_sum", gc.PauseTotal.Seconds())
	e.sample(pauses+"_count", float64(gc.NumGC))
	e.memoryMetrics()
}

func (e *exposition) memoryMetrics() {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	e.counter("go_memstats_alloc_bytes_total", "Bytes that have been allocated on the heap.", float64(m.TotalAlloc))
	e.counter("go_memstats_mallocs_total", "Objects that have been allocated on the heap.", float64(m.Mallocs))
	e.counter("go_memstats_frees_total", "Objects that have been freed from the heap.", float64(m.Frees))
	e.gauge("go_memstats_last_gc_time_seconds", "When the last collection ended.", time.Duration(m.LastGC).Seconds())
	for _, gauge := range []struct {
		name, help string
		value      uint64
	}{
		{"alloc_bytes", "Bytes in the heap's objects.", m.Alloc},
		{"heap_alloc_bytes", "Bytes in the heap's objects.", m.HeapAlloc},
		{"heap_objects", "Objects on the heap.", m.HeapObjects},
		{"heap_inuse_bytes", "Bytes in the heap's spans that are in use.", m.HeapInuse},
		{"heap_idle_bytes", "Bytes in the heap's spans that are not in use.", m.HeapIdle},
		{"heap_released_bytes", "Bytes of the heap that were given back to the system.", m.HeapReleased},
		{"heap_sys_bytes", "Bytes from the system for the heap.", m.HeapSys},
		{"next_gc_bytes", "The heap's size at which the next collection is due.", m.NextGC},
		{"stack_inuse_bytes", "Bytes in stacks.", m.StackInuse},
		{"stack_sys_bytes", "Bytes from the system for stacks.", m.StackSys},
		{"mcache_inuse_bytes", "Bytes in the allocator's caches.", m.MCacheInuse},
		{"mcache_sys_bytes", "Bytes from the system for the allocator's caches.", m.MCacheSys},
		{"mspan_inuse_bytes", "Bytes in the records of spans.", m.MSpanInuse},
		{"mspan_sys_bytes", "Bytes from the system for the records of spans.", m.MSpanSys},
		{"buck_hash_sys_bytes", "Bytes from the system for profiles.", m.BuckHashSys},
		{"gc_sys_bytes", "Bytes from the system for the garbage collector's records.", m.GCSys},
		{"other_sys_bytes", "Bytes from the system for anything else.", m.OtherSys},
		{"sys_bytes", "All bytes from the system.", m.Sys},
	} {
		e.gauge("go_memstats_"+gauge.name, gauge.help, float64(gauge.value))
	}
}
