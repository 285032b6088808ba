/* The vendors' functions, as their test doubles define them.
 *
 * With CUDA_HEADERS or HIP_HEADERS the real headers come first, so the compiler compares each
 * declaration here with theirs; see scripts/check-vendor-headers. */
#ifndef TAPMALLOC_VENDORS_H
#define TAPMALLOC_VENDORS_H

#include <stddef.h>
#include <stdint.h>

#ifdef CUDA_HEADERS
#include <cuda.h>
#include <cuda_runtime_api.h>
_Static_assert(CUDA_SUCCESS == 0 && cudaSuccess == 0, "");
_Static_assert(CUDA_ERROR_INVALID_VALUE == 1 && CU_POINTER_ATTRIBUTE_MEMORY_TYPE == 2, "");
_Static_assert(CU_GET_PROC_ADDRESS_LEGACY_STREAM == 1, "");
_Static_assert(CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM == 2, "");
typedef enum cudaDriverEntryPointQueryResult entry_status_t;
#else
typedef int CUresult, cudaError_t, CUdevice, CUpointer_attribute;
typedef int CUdriverProcAddressQueryResult, entry_status_t;
typedef void *CUstream, *CUcontext, *CUmemoryPool, *cudaStream_t, *cudaMemPool_t;
#endif

#ifdef HIP_HEADERS
#include <hip/hip_runtime_api.h>
_Static_assert(hipSuccess == 0, "");
#else
typedef int hipError_t;
typedef void *hipStream_t, *hipMemPool_t, *hipMemGenericAllocationHandle_t;
#endif

typedef unsigned long long address_t;

CUresult cuMemAlloc_v2(address_t *, size_t);
CUresult cuMemAllocManaged(address_t *, size_t, unsigned);
CUresult cuMemAllocPitch_v2(address_t *, size_t *, size_t, size_t, unsigned);
CUresult cuMemAllocAsync(address_t *, size_t, CUstream);
CUresult cuMemAllocFromPoolAsync(address_t *, size_t, CUmemoryPool, CUstream);
CUresult cuMemMap(address_t, size_t, size_t, unsigned long long, unsigned long long);
CUresult cuMemFree_v2(address_t);
CUresult cuMemFreeAsync(address_t, CUstream);
CUresult cuMemUnmap(address_t, size_t);
CUresult cuIpcCloseMemHandle(address_t);
CUresult cuCtxDetach(CUcontext);
CUresult cuCtxDestroy_v2(CUcontext);
CUresult cuDevicePrimaryCtxRelease_v2(CUdevice);
CUresult cuDevicePrimaryCtxReset_v2(CUdevice);
CUresult cuGetProcAddress_v2(const char *, void **, int, uint64_t,
                             CUdriverProcAddressQueryResult *);
CUresult cuCtxGetDevice(CUdevice *);
CUresult cuMemGetAddressRange_v2(address_t *, size_t *, address_t);
CUresult cuPointerGetAttribute(void *, CUpointer_attribute, address_t);

cudaError_t cudaMalloc(void **, size_t);
cudaError_t cudaMallocManaged(void **, size_t, unsigned);
cudaError_t cudaMallocPitch(void **, size_t *, size_t, size_t);
cudaError_t cudaMallocAsync(void **, size_t, cudaStream_t);
cudaError_t cudaMallocFromPoolAsync(void **, size_t, cudaMemPool_t, cudaStream_t);
cudaError_t cudaFree(void *);
cudaError_t cudaFreeAsync(void *, cudaStream_t);
cudaError_t cudaIpcCloseMemHandle(void *);
cudaError_t cudaDeviceReset(void);
cudaError_t cudaGetDriverEntryPoint(const char *, void **, unsigned long long, entry_status_t *);
cudaError_t cudaGetDriverEntryPointByVersion(const char *, void **, unsigned, unsigned long long,
                                             entry_status_t *);

hipError_t hipMalloc(void **, size_t);
hipError_t hipExtMallocWithFlags(void **, size_t, unsigned);
hipError_t hipMallocManaged(void **, size_t, unsigned);
hipError_t hipMallocPitch(void **, size_t *, size_t, size_t);
hipError_t hipMemAllocPitch(void **, size_t *, size_t, size_t, unsigned);
hipError_t hipMallocAsync(void **, size_t, hipStream_t);
hipError_t hipMallocFromPoolAsync(void **, size_t, hipMemPool_t, hipStream_t);
hipError_t hipMemMap(void *, size_t, size_t, hipMemGenericAllocationHandle_t, unsigned long long);
hipError_t hipFree(void *);
hipError_t hipFreeAsync(void *, hipStream_t);
hipError_t hipMemUnmap(void *, size_t);
hipError_t hipIpcCloseMemHandle(void *);
hipError_t hipDeviceReset(void);
hipError_t hipGetLastError(void);
hipError_t hipPeekAtLastError(void);
hipError_t hipGetDevice(int *);
hipError_t hipMemGetAddressRange(void **, size_t *, void *);

#ifndef CUDA_HEADERS
/* The real headers give these names to the functions above by a macro, or have dropped them. */
__typeof__(cuMemAllocAsync) cuMemAllocAsync_ptsz;
__typeof__(cuMemAllocFromPoolAsync) cuMemAllocFromPoolAsync_ptsz;
__typeof__(cuMemFreeAsync) cuMemFreeAsync_ptsz;
__typeof__(cudaMallocAsync) cudaMallocAsync_ptsz;
__typeof__(cudaMallocFromPoolAsync) cudaMallocFromPoolAsync_ptsz;
__typeof__(cudaFreeAsync) cudaFreeAsync_ptsz;
__typeof__(cudaGetDriverEntryPoint) cudaGetDriverEntryPoint_ptsz;
__typeof__(cudaGetDriverEntryPointByVersion) cudaGetDriverEntryPointByVersion_ptsz;
__typeof__(cuCtxDestroy_v2) cuCtxDestroy;
__typeof__(cuDevicePrimaryCtxRelease_v2) cuDevicePrimaryCtxRelease;
__typeof__(cuDevicePrimaryCtxReset_v2) cuDevicePrimaryCtxReset;
__typeof__(cudaDeviceReset) cudaThreadExit;
CUresult cuGetProcAddress(const char *, void **, int, uint64_t);
#endif

/* cuGetProcAddress's flags. */
enum { LEGACY_STREAM = 1, PER_THREAD_STREAM = 2 };

/* What the doubles answer, and what they want as each argument that only passes through. */
enum { DEVICE = 3, PITCH = 512, TOKEN = 0x7e57, INVALID_VALUE = 1, OUT_OF_MEMORY = 2 };
#define HANDLE ((void *)0x7e577e577e57)

#endif
