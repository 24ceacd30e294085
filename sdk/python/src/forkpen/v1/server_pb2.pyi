import datetime

from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetStatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetStatusResponse(_message.Message):
    __slots__ = ("version", "url", "pid", "limits_enforced", "sandboxes", "max_sandboxes", "queued", "pooled", "pool_size", "warnings", "arch", "preview_url", "local_ca", "listen", "disk_free", "disk_size", "gpus", "gpus_free")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    URL_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    LIMITS_ENFORCED_FIELD_NUMBER: _ClassVar[int]
    SANDBOXES_FIELD_NUMBER: _ClassVar[int]
    MAX_SANDBOXES_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    POOLED_FIELD_NUMBER: _ClassVar[int]
    POOL_SIZE_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    ARCH_FIELD_NUMBER: _ClassVar[int]
    PREVIEW_URL_FIELD_NUMBER: _ClassVar[int]
    LOCAL_CA_FIELD_NUMBER: _ClassVar[int]
    LISTEN_FIELD_NUMBER: _ClassVar[int]
    DISK_FREE_FIELD_NUMBER: _ClassVar[int]
    DISK_SIZE_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    GPUS_FREE_FIELD_NUMBER: _ClassVar[int]
    version: str
    url: str
    pid: int
    limits_enforced: bool
    sandboxes: int
    max_sandboxes: int
    queued: int
    pooled: int
    pool_size: int
    warnings: _containers.RepeatedScalarFieldContainer[str]
    arch: str
    preview_url: str
    local_ca: str
    listen: str
    disk_free: int
    disk_size: int
    gpus: int
    gpus_free: int
    def __init__(self, version: _Optional[str] = ..., url: _Optional[str] = ..., pid: _Optional[int] = ..., limits_enforced: _Optional[bool] = ..., sandboxes: _Optional[int] = ..., max_sandboxes: _Optional[int] = ..., queued: _Optional[int] = ..., pooled: _Optional[int] = ..., pool_size: _Optional[int] = ..., warnings: _Optional[_Iterable[str]] = ..., arch: _Optional[str] = ..., preview_url: _Optional[str] = ..., local_ca: _Optional[str] = ..., listen: _Optional[str] = ..., disk_free: _Optional[int] = ..., disk_size: _Optional[int] = ..., gpus: _Optional[int] = ..., gpus_free: _Optional[int] = ...) -> None: ...

class ShutdownRequest(_message.Message):
    __slots__ = ("delete",)
    DELETE_FIELD_NUMBER: _ClassVar[int]
    delete: bool
    def __init__(self, delete: _Optional[bool] = ...) -> None: ...

class ShutdownResponse(_message.Message):
    __slots__ = ("paused", "stopped", "deleted")
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    STOPPED_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    paused: int
    stopped: int
    deleted: int
    def __init__(self, paused: _Optional[int] = ..., stopped: _Optional[int] = ..., deleted: _Optional[int] = ...) -> None: ...

class CleanupFailure(_message.Message):
    __slots__ = ("what", "error", "since")
    WHAT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    what: str
    error: str
    since: _timestamp_pb2.Timestamp
    def __init__(self, what: _Optional[str] = ..., error: _Optional[str] = ..., since: _Optional[_Union[datetime.datetime, _timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class GetDiskUseRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetDiskUseResponse(_message.Message):
    __slots__ = ("items", "failures")
    class Item(_message.Message):
        __slots__ = ("kind", "id", "name", "bytes")
        KIND_FIELD_NUMBER: _ClassVar[int]
        ID_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        BYTES_FIELD_NUMBER: _ClassVar[int]
        kind: str
        id: str
        name: str
        bytes: int
        def __init__(self, kind: _Optional[str] = ..., id: _Optional[str] = ..., name: _Optional[str] = ..., bytes: _Optional[int] = ...) -> None: ...
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[GetDiskUseResponse.Item]
    failures: _containers.RepeatedCompositeFieldContainer[CleanupFailure]
    def __init__(self, items: _Optional[_Iterable[_Union[GetDiskUseResponse.Item, _Mapping]]] = ..., failures: _Optional[_Iterable[_Union[CleanupFailure, _Mapping]]] = ...) -> None: ...

class CollectRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CollectResponse(_message.Message):
    __slots__ = ("freed_bytes", "failures")
    FREED_BYTES_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    freed_bytes: int
    failures: _containers.RepeatedCompositeFieldContainer[CleanupFailure]
    def __init__(self, freed_bytes: _Optional[int] = ..., failures: _Optional[_Iterable[_Union[CleanupFailure, _Mapping]]] = ...) -> None: ...

class BackupRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class BackupResponse(_message.Message):
    __slots__ = ("data", "summary")
    class Summary(_message.Message):
        __slots__ = ("notes", "failures")
        NOTES_FIELD_NUMBER: _ClassVar[int]
        FAILURES_FIELD_NUMBER: _ClassVar[int]
        notes: _containers.RepeatedScalarFieldContainer[str]
        failures: _containers.RepeatedScalarFieldContainer[str]
        def __init__(self, notes: _Optional[_Iterable[str]] = ..., failures: _Optional[_Iterable[str]] = ...) -> None: ...
    DATA_FIELD_NUMBER: _ClassVar[int]
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    summary: BackupResponse.Summary
    def __init__(self, data: _Optional[bytes] = ..., summary: _Optional[_Union[BackupResponse.Summary, _Mapping]] = ...) -> None: ...
