"""One made-up recording, laid out as instruments and programs lay out theirs."""

import numpy as np
import pytest

from chyll.data.reading import read
from chyll.errors import InputError

ROWS = 30
X = np.random.default_rng(0).normal(size=(ROWS, 4)).round(4)
T = np.arange(ROWS) / 100


def lines(template, rows=range(ROWS)):
    """`template` for each row: k counts from 0 and n from 1, t is the time, a to d are X."""
    return "".join(
        template.format(
            **dict(zip("abcd", X[k], strict=True)),
            **{"k": k, "n": k + 1, "t": T[k], "ns": k * 10**7, "five": k // 5 + 1, "sub": k % 5},
        )
        + "\n"
        for k in rows
    )


LABVIEW = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nDate\t2024/03/01\n"
    "Time\t10:00:00.5\n***End_of_Header***\t\n\t\nChannels\t2\t\t\nSamples\t30\t30\t\n"
    "Date\t2024/03/01\t2024/03/01\t\nTime\t10:00:00.5\t10:00:00.5\t\nY_Unit_Label\tVolts\tVolts\t\n"
    "X_Dimension\tTime\tTime\t\nX0\t0.0E+0\t0.0E+0\t\nDelta_X\t0.010000\t0.010000\t\n"
    "***End_of_Header***\t\t\t\nX_Value\tp\tq\tComment\n"
)
QUALISYS = (
    "NO_OF_FRAMES\t30\nNO_OF_MARKERS\t1\nFREQUENCY\t100\nANALOG_FREQUENCY\t0\nDESCRIPTION\t--\n"
    "TIME_STAMP\t2024-03-01, 10:00:00.125\t4066.5\nDATA_INCLUDED\t3D\nMARKER_NAMES\ttoe\n"
    "TRAJECTORY_TYPES\tMeasured\n"
)
VICON = "Trajectories\n100\n,,S:toe,,S:heel,,\nFrame,Sub Frame,X,Y,X,Y\n,,mm,mm,mm,mm\n" + lines(
    "{n},0,{a},{b},{c},{d}"
)
DEVICES = "Devices\n100\n,,Plate,\nFrame,Sub Frame,Fx,Mx\n,,N,N.mm\n" + lines(
    "{five},{sub},{a},{b}"
)
FILES = {
    "Vicon markers": (VICON, ["S:toe X (mm)", "S:toe Y (mm)", "S:heel X (mm)", "S:heel Y (mm)"]),
    "Vicon devices": (DEVICES, ["Fx", "Mx"]),
    "Qualisys": (
        QUALISYS + "Frame\tTime\ttoe X\ttoe Y\ttoe Z\t\n" + lines("{n}\t{t}\t{a}\t{b}\t{c}"),
        ["toe X", "toe Y", "toe Z"],
    ),
    "Qualisys, no names": (QUALISYS + lines("{a}\t{b}\t{c}"), ["x0", "x1", "x2"]),
    "Qualisys, no names, times": (QUALISYS + lines("{n}\t{t}\t{a}\t{b}\t{c}"), ["x0", "x1", "x2"]),
    "OptiTrack": (
        "Format Version,1.23,Capture Frame Rate,200.0,Export Frame Rate,100.0\n\n"
        ",Type,Rigid Body,Rigid Body,Marker,Marker,Marker\n,Name,box,box,box:1,box:1,box:1\n"
        ",ID,1,1,2,2,2\n,,Rotation,Position,Position,Position,Marker Quality\n"
        "Frame,Time (Seconds),X,X,X,Y,\n" + lines("{k},{t},{a},{b},{c},{d},0.9{k}"),
        ["box Rotation X", "box Position X", "box:1 Position X", "box:1 Position Y"],
    ),
    "OpenSim markers": (
        "PathFileType\t4\t(X/Y/Z)\ta.trc\nDataRate\tCameraRate\tNumFrames\tNumMarkers\tUnits\n"
        "100.0\t100.0\t30\t1\tmm\nFrame#\tTime\ttoe\t\t\n\t\tX1\tY1\tZ1\n\n"
        + lines("{n}\t{t}\t{a}\t{b}\t{c}\t"),
        ["toe X1", "toe Y1", "toe Z1"],
    ),
    "Tracker, two masses": (
        "#multi:\n,mass A,,mass B,,\nt,x,y,x,y,\n" + lines("{t},{a},{b},{c},{d},"),
        ["mass A x", "mass A y", "mass B x", "mass B y"],
    ),
    "Tracker, two clocks": (
        "A\t\tB\t\nt\tx\tt\tx\n" + lines("{t}\t{a}\t{t}\t{b}"),
        ["A x", "B x"],
    ),
    "LabVIEW": (LABVIEW + lines("{t}\t{a}\t{b}"), ["p", "q"]),
    "LabVIEW, no times": (LABVIEW + lines("\t{a}\t{b}"), ["p", "q"]),
    "LabVIEW, commas": ((LABVIEW + lines("{t}\t{a}\t{b}")).replace(".", ","), ["p", "q"]),
    "LabVIEW, segments": (
        LABVIEW
        + lines("{t}\t{a}\t{b}", range(15))
        + LABVIEW[LABVIEW.index("\t\nChannels") :]
        + lines("{t}\t{a}\t{b}", range(15, 30)),
        ["p", "q"],
    ),
    "Tektronix": (
        "Model,MSO54\nSample Interval,1e-2\nRecord Length,30\nVertical Scale,0.5,0.5\nLabel,,\n"
        "TIME,CH1,CH2\n" + lines("{t},{a},{b}"),
        ["CH1", "CH2"],
    ),
    "Tektronix, settings beside": (
        lines("Record Length,3.0e+01,,  {t},  {a},", [0])
        + lines("Sample Interval,1.0e-02,,  {t},  {a},", [1])
        + lines(",,,{t},  {a},", [2])
        + lines("Source,CH1,,{t},  {a},", [3])
        + lines(",,,{t},  {a},", range(4, 30)),
        ["x0"],
    ),
    "Keysight": ("x-axis,1,2\nsecond,Volt,Volt\n" + lines("{t:+E},{a:+E},{b:+E}"), ["1", "2"]),
    "Rigol": ("X,CH1,CH2,\nSecond,Volt,Volt,\n" + lines("{t},{a},{b},"), ["CH1", "CH2"]),
    "Rigol, one channel": (
        "X,CH1,Start,Increment,\nSequence,Volt,0.0e+00,1.0e-02\n" + lines("{k},{a},"),
        ["CH1"],
    ),
    "Rigol, step among the names": (
        "CH1(V),CH2(V),t0 = 0s, tInc = 1e-02,\n" + lines("{a},{b},,"),
        ["CH1(V)", "CH2(V)"],
    ),
    "rostopic": (
        "%time,field.header.seq,field.header.stamp,field.header.frame_id,field.x,field.covariance0\n"
        + lines("1700000000{ns:09},{n},1699999999{ns:09},map,{a},0.0"),
        ["field.x"],
    ),
    "ROS 2": (
        "header.stamp.sec,header.stamp.nanosec,header.frame_id,pose.x\n"
        + lines("1700000000,{ns},map,{a}"),
        ["pose.x"],
    ),
    "bagpy": (
        "Time,header.seq,header.stamp.secs,header.stamp.nsecs,x\n"
        + lines("{t},{n},1700000000,{ns},{a}"),
        ["x"],
    ),
    "EuRoC": (
        "#timestamp [ns], p_x [m], p_y [m]\n" + lines("1400000000{ns:09},{a},{b}"),
        ["p_x [m]", "p_y [m]"],
    ),
    "Logger Pro": (
        '"Latest: Time (s)","Latest: Position (m)"\n' + lines("{t},{a}"),
        ["Latest: Position (m)"],
    ),
    "Logger Pro, text": (
        "Vernier Format 2\nfall.cmbl 3/1/2024 9:37:43 .\nRun 1\nTime\tPosition\tVelocity\n"
        "t\tx\tv\ns\tm\tm/s\n\n" + lines("{t}\t{a}\t{b}"),
        ["x", "v"],
    ),
    "Campbell": (
        '"TOA5","site","CR1000"\n"TIMESTAMP","RECORD","p","q"\n"TS","RN","mV","mV"\n'
        '"","","Smp","Smp"\n' + lines('"2024-03-01 10:00:{t:05.2f}",{k},{a},{b}'),
        ["p", "q"],
    ),
    "pandas, two levels": (
        ",A,A,B\n,x,y,x\ntime,,,\n" + lines("{t},{a},{b},{c}"),
        ["A x", "A y", "B x"],
    ),
    "pose tracking": (
        "# 100 fps\nscorer,net,net,net,net\nbodyparts,nose,nose,nose,tail\n"
        "coords,x,y,likelihood,x\n" + lines("{k},{a},{b},0.9{k},{c}"),
        ["nose x", "nose y", "tail x"],
    ),
    "rate in a comment": ("// Update Rate: 100.0Hz\np,q\n" + lines("{a},{b}"), ["p", "q"]),
    "rate with a unit": ("Sampling rate (kHz);0,1\np;q\n" + lines("{a};{b}"), ["p", "q"]),
    "step with a unit": ("Sample interval,10,ms\np,q\n" + lines("{a},{b}"), ["p", "q"]),
    "every other frame": (
        "fps=200\nframe,p\n" + "".join(f"{2 * k},{a}\n" for k, a in enumerate(X[:, 0])),
        ["p"],
    ),
    "rate in a title": ("Ball drop (100 Hz)\nFrame,p\n" + lines("{n},{a}"), ["p"]),
    "units above": ("ns,m\ntime,p\n" + lines("{ns},{a}"), ["p"]),
    "merged cells": (
        "Time,Position,\n,x,y\n[ns],[m],[m]\n" + lines("{ns},{a},{b}"),
        ["Position x (m)", "Position y (m)"],
    ),
    "Excel's hint": ("sep=;\nt;p\n" + lines("{t};{a}"), ["p"]),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "export.txt"


@pytest.mark.parametrize("instrument", FILES)
def test_exports_need_no_options(path, instrument):
    content, names = FILES[instrument]
    path.write_text(content)
    data = read(path)
    assert (data.state_names, len(data)) == (names, 1)
    np.testing.assert_allclose(data[0].t, T, atol=1e-12)
    np.testing.assert_array_equal(data[0].x, X[:, : len(names)])


@pytest.mark.parametrize("place", range(3, 7))
def test_a_blank_line_does_not_cut_off_the_names_that_tell_columns_apart(path, place):
    content, names = FILES["OptiTrack"]
    rows = content.splitlines()
    path.write_text("\n".join([*rows[:place], "", *rows[place:]]))
    data = read(path)
    assert data.state_names == names
    np.testing.assert_array_equal(data[0].x, X)


def test_a_time_base_gives_the_start(path):
    path.write_text("X,CH1,Start,Increment\nSequence,Volt,-2e-3,1e-3\n0,5.5\n1,6.5\n2,7.5\n")
    assert read(path)[0].t.tolist() == [-2e-3, -1e-3, 0]
    assert read(path, dt=2)[0].t.tolist() == [0, 2, 4]


def test_a_second_table_is_named_with_the_way_to_read_each(path):
    path.write_text(DEVICES.replace("100", "500", 1) + "\n" + VICON)
    with pytest.raises(InputError, match=r"line 37: a second table.*--skip.* 0 .* 36 "):
        read(path)
    first, second = read(path, skip=0), read(path, skip=36)
    assert (first[0].t[1], second[0].t[1]) == (0.002, 0.01)
    np.testing.assert_array_equal(first[0].x, X[:, :2])
    np.testing.assert_array_equal(second[0].x, X)


@pytest.mark.parametrize(
    "header",
    ["Run 1: Time,Run 1: p,Run 2: Time,Run 2: p", "Time Run #1,p Run #1,Time Run #2,p Run #2"],
)
def test_runs_side_by_side(path, header):
    path.write_text(f"{header}\n0,1.5,0,4.5\n0.5,2.5,0.25,5.5\n1,3.5,,\n")
    data = read(path)
    assert data.state_names == ["p"]
    assert [(run.t.tolist(), run.x.ravel().tolist()) for run in data] == [
        ([0, 0.5, 1], [1.5, 2.5, 3.5]),
        ([0, 0.25], [4.5, 5.5]),
    ]
