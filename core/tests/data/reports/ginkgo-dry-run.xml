<?xml version="1.0" encoding="UTF-8"?>
  <testsuites tests="4" disabled="0" errors="0" failures="0" time="0.00010738">
      <testsuite name="e2e" package="/tmp/e2e" tests="4" disabled="0" skipped="0" errors="0" failures="0" time="0.00010738" timestamp="2026-12-31T05:49:09">
          <properties>
              <property name="SuiteSucceeded" value="true"></property>
              <property name="SuiteHasProgrammaticFocus" value="false"></property>
              <property name="SpecialSuiteFailureReason" value=""></property>
              <property name="SuiteLabels" value="[]"></property>
              <property name="RandomSeed" value="1798696149"></property>
              <property name="RandomizeAllSpecs" value="false"></property>
              <property name="LabelFilter" value=""></property>
              <property name="FocusStrings" value=""></property>
              <property name="SkipStrings" value=""></property>
              <property name="FocusFiles" value=""></property>
              <property name="SkipFiles" value=""></property>
              <property name="FailOnPending" value="false"></property>
              <property name="FailOnEmpty" value="false"></property>
              <property name="FailFast" value="false"></property>
              <property name="FlakeAttempts" value="0"></property>
              <property name="DryRun" value="true"></property>
              <property name="ParallelTotal" value="1"></property>
              <property name="OutputInterceptorMode" value=""></property>
          </properties>
          <testcase name="[BeforeSuite]" classname="e2e" status="passed" time="0"></testcase>
          <testcase name="[It] the cluster serves core" classname="e2e" status="passed" time="0"></testcase>
          <testcase name="[It] the cluster serves apps [slow]" classname="e2e" status="passed" time="0"></testcase>
          <testcase name="[It] the cluster serves ingress" classname="e2e" status="passed" time="0"></testcase>
      </testsuite>
  </testsuites>