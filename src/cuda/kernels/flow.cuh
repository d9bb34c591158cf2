// The kernels that steer If, Loop and Scan. Each runs on a single thread.
#pragma once

#include "common.cuh"

template <bool STARTS> DEVICE void count_trip(const TripArguments &a) {
    const int TRIPS_PER_LOOK = 64; // The host's memory is far away.
    await_inputs();
    int64_t trips = STARTS ? 0 : *global<int64_t>(a.trips) + 1;
    bool goes_on =
        (!a.limit || trips < *(int64_t *)a.limit) && (!a.condition || *(bool *)a.condition);
    const volatile Fault *fault = a.site.fault;
    if (trips % TRIPS_PER_LOOK == TRIPS_PER_LOOK - 1 && (fault->claimed || fault->cancelled))
        goes_on = false;
    *global<int64_t>(a.trips) = trips;
    *global<bool>(a.goes_on) = goes_on;
}

// Stands for a subgraph that cannot run with these shapes, which matters only if it is reached.
template <class = void> DEVICE void fail(const FaultSite &site) {
    await_inputs();
    report_fault(site, 0, FAULT_SHAPES);
}
